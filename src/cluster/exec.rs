//! Running one command as root on many hosts.

use std::time::Duration;

use futures::future::join_all;
use indexmap::IndexMap;
use serde::Serialize;

use super::fleet::Fleet;
use crate::model::Name;
use crate::report::Problem;
use crate::ssh::{Script, quote, template};

const LARGEST_OUTPUT: usize = 1 << 20;

#[derive(Debug, Default, Serialize)]
pub struct Results {
    pub groups: Vec<Group>,
    pub problems: Vec<Problem>,
}

/// The hosts that gave one and the same answer.
#[derive(Debug, Serialize)]
pub struct Group {
    pub hosts: Vec<Name>,
    #[serde(flatten)]
    pub answer: Answer,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Answer {
    pub status: i32,
    /// Standard output and standard error, as they came.
    pub output: String,
    /// Whether `output` is only the last MiB.
    pub cut: bool,
}

/// One word is a line of shell. Several are a program and its arguments, each passed as it is.
pub async fn run(fleet: &Fleet<'_>, words: &[String], deadline: Duration) -> Results {
    let command = match words {
        [line] => line.clone(),
        words => words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" "),
    };
    let script = Script::to("run the command")
        .within(deadline + Duration::from_secs(30))
        .set("command", command)
        .set("seconds", deadline.as_secs())
        .set("largest", LARGEST_OUTPUT)
        .code(template!("cluster/exec.sh"));
    let replies = fleet.connections().map(async |(host, connection)| {
        fleet.reporter.working(&host.name, "running");
        let reply = connection.attempt(&script).await;
        fleet.reporter.idle(&host.name);
        (host.name.clone(), reply)
    });
    let (mut groups, mut problems) = (IndexMap::<_, Vec<_>>::new(), Vec::new());
    for (name, reply) in join_all(replies).await {
        match reply {
            Ok(reply) => {
                let answer = Answer {
                    status: reply.status,
                    output: reply.stdout().into_owned(),
                    cut: reply.get("cut").is_some(),
                };
                groups.entry(answer).or_default().push(name);
            }
            Err(problem) => problems.push(problem.under(format!("{name} gave no answer"))),
        }
    }
    Results { groups: groups.into_iter().map(|(answer, hosts)| Group { hosts, answer }).collect(), problems }
}
