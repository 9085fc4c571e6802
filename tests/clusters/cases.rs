//! Putting roles through their paces: a first run, a second, drift, and a plan before each.

use serde_json::Value;

use crate::support::{Desk, Ran};

/// A role, and shell that judges and disturbs what it makes.
#[derive(Clone, Copy)]
pub struct Case {
    pub name: &'static str,
    pub steps: &'static str,
    pub before: &'static str,
    pub judge: &'static str,
    pub drift: &'static str,
}

/// Hosts that cases can run on.
pub trait Ground {
    /// Runs kubewright on their inventory.
    fn run_on_it(&self, arguments: &[&str]) -> Ran;
    /// Runs shell on each, and fails if it does.
    fn everywhere(&self, script: &str);
}

/// Writes the cases' roles, and returns the `roles` that run them as `placement` says.
pub fn write_roles(desk: &Desk, cases: &[Case], placement: &str) -> String {
    cases
        .iter()
        .for_each(|case| desk.write(&format!("roles/{}/role.yaml", case.name), format!("steps:{}", case.steps)));
    cases.iter().map(|case| format!("  - {{role: {}, {placement}}}\n", case.name)).collect()
}

pub fn put_through_paces(ground: &impl Ground, cases: &[Case]) {
    // `set -e` passes over a command that starts with `!`, so the cases say `not`.
    let run = |part: fn(&Case) -> &str| {
        let scripts = cases.iter().map(|case| format!("(set -x; : {}\n{}\n)\n", case.name, part(case)));
        ground.everywhere(&format!("not() {{ ! \"$@\"; }}\n{}", scripts.collect::<String>()));
    };
    let assert_changed = |changes: &[(String, String)], case: &Case| {
        assert!(
            changes.iter().any(|(_, what)| what.starts_with(&format!("{}: ", case.name))),
            "{} changed nothing",
            case.name
        );
    };
    run(|case| case.before);

    let first = plan_then_apply(ground);
    cases.iter().for_each(|case| assert_changed(&first, case));
    run(|case| case.judge);
    assert_eq!(plan_then_apply(ground), []);

    run(|case| case.drift);
    let repairs = plan_then_apply(ground);
    cases.iter().filter(|case| !case.drift.is_empty()).for_each(|case| assert_changed(&repairs, case));
    run(|case| case.judge);
    assert_eq!(plan_then_apply(ground), []);
}

/// Each host with each change that `apply` made. The plan must have listed it, or left its role open.
pub fn plan_then_apply(ground: &impl Ground) -> Vec<(String, String)> {
    let planned = ground.run_on_it(&["plan", "-o", "json"]);
    assert!(matches!(planned.code, 0 | 3), "{}", planned.stdout);
    let plan = planned.json();
    let applied = ground.run_on_it(&["apply", "-y", "-o", "json"]);
    assert_eq!(applied.code, 0, "{}", applied.stdout);

    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let events = applied.stderr.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let made: Vec<_> = events
        .filter(|event| event["event"] == "changing")
        .map(|event| (text(&event["host"]), text(&event["what"])))
        .collect();
    let listed =
        |host: &Value| ["changes", "later_changes"].map(|list| host[list].as_array().unwrap().clone()).concat();
    for (host, change) in &made {
        let Some((role, what)) = change.split_once(": ") else { continue };
        let planned = listed(plan["hosts"].as_array().unwrap().iter().find(|entry| entry["name"] == **host).unwrap());
        let covers = |entry: &Value| entry["role"] == role && (entry["what"] == what || entry["certain"] == false);
        assert!(planned.iter().any(covers), "the plan for {host} lacks `{change}`: {planned:#?}");
    }
    if made.is_empty() {
        let certain =
            plan["hosts"].as_array().unwrap().iter().flat_map(listed).filter(|entry| entry["certain"] == true);
        assert_eq!(certain.collect::<Vec<_>>(), [] as [Value; 0], "the plan lists changes that were not made");
    }
    made
}
