//! Finding the cluster by asking the hosts, never by their order. A cluster is its CA.

use crate::host::Facts;
use crate::host::record::CaDigest;
use crate::inventory::Host;
use crate::model::Name;
use crate::report::{Problem, Result};

/// The CA that the inventory's control planes share, if they have been made into a cluster.
pub fn find<'a>(name: &Name, hosts: impl IntoIterator<Item = (&'a Host, &'a Facts)>) -> Result<Option<&'a CaDigest>> {
    let control_planes =
        hosts.into_iter().filter(|(host, facts)| host.is_control_plane() && facts.api_server.is_some());
    let mut members = control_planes.filter_map(|(host, facts)| Some((host, joined_ca(name, facts)?)));
    let Some((first, ca)) = members.next() else { return Ok(None) };
    match members.find(|(_, other)| *other != ca) {
        None => Ok(Some(ca)),
        Some((second, _)) => {
            Err(Problem::new(format!("{} and {} are control planes of different clusters", first.name, second.name))
                .cause(format!("both clusters are named {name}, and their CAs differ"))
                .hint("take the stranger out of the inventory"))
        }
    }
}

/// The CA of the cluster of this name that we joined the host to.
pub fn joined_ca<'a>(name: &Name, facts: &'a Facts) -> Option<&'a CaDigest> {
    let record = &facts.record;
    let is_ours =
        record.cluster.as_deref() == Some(name.as_str()) && record.unfinished.is_none() && record.ca == facts.ca;
    facts.ca.as_ref().filter(|_| is_ours)
}

/// Whether a host is in the cluster, or free to join it. A host of another cluster is an error.
pub fn has_joined(name: &Name, ca: Option<&CaDigest>, host: &Host, facts: &Facts) -> Result<bool> {
    let refuse = |why: String, hint: &str| {
        Err(Problem::new(format!("{} is not free to join {name}", host.name)).cause(why).hint(hint))
    };
    let by_hand = &format!(
        "take it out of the inventory; or, if that cluster is finished with it, wipe it with `apply --reclaim {}`",
        host.name
    );
    let in_the_way = |path: &&String| host.is_control_plane() || !path.starts_with("/var/lib/etcd");
    let record = &facts.record;
    match (joined_ca(name, facts), record.cluster.as_deref()) {
        (Some(own), _)
            if Some(own) == ca && record.node.as_ref().is_some_and(|joined_as| joined_as != host.name.as_str()) =>
        {
            let joined_as = record.node.as_deref().unwrap_or_default();
            Err(Problem::new(format!("{} joined the cluster as {joined_as}, and a node cannot be renamed", host.name))
                .hint(format!("list it as {joined_as}")))
        }
        (Some(own), _) if Some(own) == ca && host.is_control_plane() == facts.api_server.is_some() => Ok(true),
        (Some(own), _) if Some(own) == ca => {
            let problem =
                Problem::new(format!("{} is listed as a {}, and does not run as one", host.name, host.kind.title()));
            Err(problem.hint(
                "list it as what it joined as; a control plane needs /etc/kubernetes/manifests/kube-apiserver.yaml",
            ))
        }
        (Some(_), _) => refuse(
            format!("it belongs to another cluster named {name}, whose control planes are not listed or are gone"),
            by_hand,
        ),
        (None, Some(ours)) if ours == name.as_str() && record.unfinished.is_some() => Ok(false),
        (None, Some(other)) if other != name.as_str() && (facts.ca.is_some() || record.unfinished.is_some()) => {
            refuse(format!("it belongs to the cluster {other}"), by_hand)
        }
        (None, _) if facts.ca.is_some() => refuse("it belongs to another cluster".to_owned(), by_hand),
        (None, _) => match facts.leftovers.iter().find(in_the_way) {
            Some(path) => refuse(
                format!("it has files of an earlier cluster, such as {path}"),
                &format!("move them away, or have them cleared with `apply --reclaim {}`", host.name),
            ),
            None => Ok(false),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::record::{Operation, Record};
    use crate::inventory::tests::parse;
    use crate::model::Version;

    fn control_plane(cluster: &str, ca: &str) -> Facts {
        let ca = Some(CaDigest::of(&format!("-----BEGIN\n{ca}\n-----END")));
        let record = Record { cluster: Some(cluster.to_owned()), ca: ca.clone(), ..Record::default() };
        Facts { record, ca, api_server: Some(Version(1, 34, 3)), ..Facts::default() }
    }

    fn standings(facts: [Facts; 2]) -> Result<Vec<bool>> {
        let inventory = parse("name: prod\nkubernetes: 1.34\ncontrol_planes:\n  cp[1:2]: 192.0.2.[11:12]")?;
        let (name, hosts) = ("prod".parse().unwrap(), || inventory.hosts.iter().zip(&facts));
        let ca = find(&name, hosts())?;
        hosts().map(|(host, facts)| has_joined(&name, ca, host, facts)).collect()
    }

    #[test]
    fn a_new_host_listed_first_does_not_hide_the_cluster() {
        assert_eq!(standings([Facts::default(), control_plane("prod", "A")]).unwrap(), [false, true]);
    }

    #[test]
    fn files_of_an_unfinished_init_are_no_cluster() {
        let mut half = control_plane("prod", "A");
        half.record.unfinished = Some(Operation::Init);
        assert_eq!(standings([half, Facts::default()]).unwrap(), [false, false]);
    }

    #[test]
    fn hosts_of_other_clusters_are_refused() {
        let by_hand = Facts { record: Record::default(), ..control_plane("", "B") };
        let mut renamed = control_plane("prod", "A");
        renamed.record.node = Some("old".into());
        let with_etcd = Facts { leftovers: vec!["/var/lib/etcd/member".into()], ..Facts::default() };
        for (stranger, reason) in [
            (control_plane("prod", "B"), "their CAs differ"),
            (control_plane("test", "B"), "belongs to the cluster test"),
            (renamed, "joined the cluster as old"),
            (by_hand, "belongs to another cluster"),
            (with_etcd, "such as /var/lib/etcd/member"),
        ] {
            let problem = standings([control_plane("prod", "A"), stranger]).unwrap_err().to_string();
            assert!(problem.contains(reason), "{problem}");
        }
    }
}
