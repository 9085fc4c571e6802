//! The way from the versions that a cluster runs to those that its inventory asks for.

use crate::model::{Minor, Version, WantedVersion};
use crate::report::{Problem, Result};

/// etcd 3.6, which comes with the next minor, must follow a late 3.5.
const LAST_BEFORE_ETCD_3_6: Minor = Minor(33);

/// Each version that the control planes pass through, starting with the one that they have. A minor
/// alone stands for its newest patch.
pub fn route(api_servers: &[Version], wanted: WantedVersion) -> Result<Vec<WantedVersion>> {
    let (Some(oldest), Some(newest)) = (api_servers.iter().min(), api_servers.iter().max()) else {
        return Ok(Vec::new());
    };
    if wanted.exact().map_or(wanted.minor < newest.minor(), |exact| exact < *newest) {
        return Err(Problem::new(format!(
            "the cluster runs Kubernetes {newest}, and cannot be downgraded to {wanted}"
        ))
        .hint(format!("set `kubernetes` to {newest} or newer. `restore` goes back to a backup's version")));
    }
    // A hop that was begun is finished first, at the version that it was begun with.
    let mut route: Vec<WantedVersion> = vec![(*oldest).into()];
    route.extend((newest != oldest).then_some(WantedVersion::from(*newest)));
    if newest.minor() == LAST_BEFORE_ETCD_3_6 && wanted.minor > LAST_BEFORE_ETCD_3_6 {
        route.push(WantedVersion::any_of(LAST_BEFORE_ETCD_3_6));
    }
    route.extend((newest.minor().next().0..wanted.minor.0).map(|minor| WantedVersion::any_of(Minor(minor))));
    route.push(wanted);
    Ok(route)
}

/// What a node's kubelet is after the hop to `cluster`, on the way to `last`. It is never taken back,
/// nor ahead of the control planes' minor, nor to a patch that they have yet to reach.
pub fn kubelet_at(cluster: Version, last: Version, running: Version, in_the_end: Version) -> Version {
    let follows = cluster < last && cluster.minor() == last.minor() && cluster < in_the_end;
    running.max(if in_the_end.minor() <= cluster.minor() && !follows { in_the_end } else { cluster })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::names;

    fn way(api_servers: &str, wanted: &str) -> Result<String> {
        let api_servers: Vec<_> = api_servers.split(' ').flat_map(str::parse).collect();
        route(&api_servers, wanted.parse().unwrap()).map(names)
    }

    #[test]
    fn minors_are_walked_one_at_a_time() {
        assert_eq!(way("1.31.4", "1.34.3").unwrap(), "1.31.4, 1.32, 1.33, 1.34.3");
        assert_eq!(way("1.34.0", "1.34").unwrap(), "1.34.0, 1.34");
        assert_eq!(way("1.33.0", "1.34.3").unwrap(), "1.33.0, 1.33, 1.34.3");
        assert_eq!(way("1.31.2 1.30.3", "1.32.3").unwrap(), "1.30.3, 1.31.2, 1.32.3");
    }

    #[test]
    fn a_downgrade_is_refused_even_halfway() {
        for (running, wanted) in [("1.34.3", "1.34.0"), ("1.34.3", "1.33"), ("1.32.3 1.33.4", "1.32.3")] {
            assert!(way(running, wanted).unwrap_err().message().contains("cannot be downgraded"));
        }
    }

    #[test]
    fn kubelets_follow_the_control_planes_to_a_new_patch() {
        let (old, new) = (Version(1, 34, 0), Version(1, 34, 3));
        assert_eq!([old, new].map(|cluster| kubelet_at(cluster, new, old, new)), [old, new]);
        assert_eq!(kubelet_at(old, old, old, new), new);
    }

    #[test]
    fn a_pinned_node_stops_at_its_pin() {
        let at = |cluster| kubelet_at(Version(1, cluster, 5), Version(1, 34, 5), Version(1, 31, 0), Version(1, 33, 1));
        assert_eq!([at(32), at(33), at(34)], [Version(1, 32, 5), Version(1, 33, 1), Version(1, 33, 1)]);
    }
}
