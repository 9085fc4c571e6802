//! apt signs indexes and not packages, so the indexes go along whole.

use std::io::BufRead;

use anyhow::{Context, Result, ensure};

use super::{Gathering, Package, Packages, unpacked};

pub fn read(gathering: &mut Gathering, root: &str, codename: &str) -> Result<Packages> {
    let mut packages = Packages::new();
    // The later suite has the newer packages.
    for suite in [codename.to_owned(), format!("{codename}-updates")] {
        let path = format!("dists/{suite}/InRelease");
        let Some(release) = gathering.web.text(&format!("{root}/{path}"))? else {
            ensure!(suite != codename, "{root}/{path} is missing");
            continue;
        };
        let list = format!("main/binary-{}/Packages", gathering.repository.arch);
        let names = [".xz", ".gz", ""].map(|ending| format!("{list}{ending}"));
        let found = names.iter().find_map(|name| Some((name, digest_in(&release, name)?)));
        let (name, digest) = found.with_context(|| format!("{root}/{path} lists no {list}"))?;
        let index = gathering.download(&format!("{root}/dists/{suite}/{name}"), digest)?;
        parse(unpacked(&index, name)?, root, &mut packages)?;
        gathering.add_index(format!("dists/{suite}/{name}"), index);
        gathering.add_index(path, gathering.cache.keep(release.as_bytes(), None)?);
        gathering.repository.suites.push(suite);
    }
    Ok(packages)
}

fn digest_in<'r>(release: &'r str, name: &str) -> Option<&'r str> {
    release.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [digest, _size, listed] if digest.len() == 64 && listed == name => Some(digest),
        _ => None,
    })
}

fn parse(index: impl BufRead, root: &str, packages: &mut Packages) -> Result<()> {
    let bare = |relation: &str| relation.trim().split([' ', ':', '(']).next().unwrap_or_default().to_owned();
    let mut package = Package::default();
    for line in index.lines().chain([Ok(String::new())]) {
        let line = line?;
        match line.split_once(": ").unwrap_or((&line, "")) {
            ("Package", name) => [package.name, package.source, package.base] = [name, name, root].map(String::from),
            ("Source", name) => package.source = bare(name),
            ("Size", size) => package.size = size.parse()?,
            ("Filename", path) => package.path = path.to_owned(),
            ("SHA256", digest) => package.digest = digest.to_owned(),
            ("Provides", names) => package.provides = names.split(',').map(bare).collect(),
            ("Depends" | "Pre-Depends", all) => {
                package.needs.extend(all.split(',').map(|any| any.split('|').map(bare).collect()));
                package.tied_to.extend(all.split(',').filter(|need| need.contains("(= ")).map(bare));
            }
            ("", _) if !package.name.is_empty() => {
                drop(packages.insert(package.name.clone(), std::mem::take(&mut package)))
            }
            _ => {}
        }
    }
    Ok(())
}

#[test]
fn needs_are_followed_through_alternatives_and_virtual_names_to_the_latest_entry() {
    let entry = |name: &str, more: &str| {
        format!("Package: {name}\nFilename: {name}.deb\nDescription: x\n Depends: no\n{more}\n")
    };
    let entries = [
        entry("a", "Pre-Depends: gone | b:any (>= 1), awk\nRecommends: no\n"),
        entry("b", "Depends: no\n"),
        entry("b", "Depends: a\n"),
        entry("original-awk", "Provides: awk\n"),
        entry("mawk", "Provides: x (= 1), awk\n"),
        entry("no", "Depends: b (= 1)\n"),
        entry("b-dev", "Source: b (1)\nDepends: no, b (= 1)\n"),
    ];
    let mut packages = Packages::new();
    parse(entries.concat().trim().as_bytes(), "", &mut packages).unwrap();
    assert_eq!(super::needed_for(&packages, &["a", "absent"]), ["a.deb", "b.deb", "mawk.deb", "b-dev.deb"]);
}
