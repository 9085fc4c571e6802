use kubewright::host::{Family, Os};

use crate::support::{files_under, shared};

#[test]
fn public_os_release_files_are_classed_by_family() {
    let Some(folder) = shared("data/os-release") else { return };
    for file in files_under(&folder) {
        let name = file.file_name().unwrap().to_str().unwrap();
        let family = match name.split('-').next().unwrap() {
            "debian" | "ubuntu" => Some(Family::Debian),
            "alma" | "centos" | "fedora" | "oracle" | "rhel" | "rocky" => Some(Family::RedHat),
            _ => None,
        };
        assert_eq!(Os::parse(&std::fs::read_to_string(&file).unwrap()).family, family, "{name}");
    }
}
