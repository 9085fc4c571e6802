use regex::Regex;

use crate::support::{files_under, in_repository};

const ORDER: [&str; 13] = [
    "report",
    "model",
    "inventory",
    "sources",
    "ssh",
    "host",
    "role",
    "kube",
    "network",
    "checks",
    "cluster",
    "lab",
    "cli",
];

#[test]
fn each_folder_uses_only_those_before_it() {
    let folders = std::fs::read_dir(in_repository("src")).unwrap().flatten().filter(|entry| entry.path().is_dir());
    assert_eq!(folders.count(), ORDER.len(), "a folder is missing from the order");

    // `crate::{a, b}` is caught too, since `{` names no folder.
    let path = Regex::new(r"(?:crate|super::super)::(\w+|\{)").unwrap();
    for (rank, folder) in ORDER.iter().enumerate() {
        for file in files_under(&in_repository("src").join(folder)) {
            for used in path.captures_iter(&std::fs::read_to_string(&file).unwrap()) {
                assert!(ORDER[..=rank].contains(&&used[1]), "{} uses {}", file.display(), &used[0]);
            }
        }
    }
}
