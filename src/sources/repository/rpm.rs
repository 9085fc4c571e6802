//! Each rpm has its own signature, so the index is cut down to the packages that go along.

use std::io::{BufRead, Write};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, Writer};

use super::{Gathering, Package, Packages, unpacked};

/// They go along with a newer OpenSSL.
pub const SSH: [&str; 3] = ["openssh", "openssh-clients", "openssh-server"];

const PRIMARY: &str = "repodata/primary.xml.gz";

pub fn read(gathering: &Gathering, root: &str, release: &str) -> Result<Packages> {
    let machine = gathering.repository.arch.replace("amd64", "x86_64").replace("arm64", "aarch64");
    let mut packages = Packages::new();
    for part in ["BaseOS", "AppStream"] {
        let base = format!("{root}/{release}/{part}/{machine}/os");
        let url = format!("{base}/repodata/repomd.xml");
        let Some(contents) = gathering.web.text(&url)? else {
            ensure!(part != "BaseOS", "{url} is missing");
            continue;
        };
        let mut primary = None;
        each_entry(contents.as_bytes(), "data", |kind, entry| {
            primary = primary.take().or((kind == "primary").then_some(entry))
        })?;
        let primary = primary.with_context(|| format!("{url} names no list of packages"))?;
        let index = gathering.download(&format!("{base}/{}", primary.path), &primary.digest)?;
        parse(unpacked(&index, &primary.path)?, &base, &machine, &mut packages)?;
    }
    Ok(packages)
}

pub fn write_index(gathering: &mut Gathering, packages: &[&Package]) -> Result<()> {
    let mut primary = GzEncoder::new(Vec::new(), Compression::default());
    let spaces = r#"xmlns="http://linux.duke.edu/metadata/common" xmlns:rpm="http://linux.duke.edu/metadata/rpm""#;
    writeln!(primary, r#"<?xml version="1.0" encoding="UTF-8"?><metadata {spaces} packages="{}">"#, packages.len())?;
    packages.iter().try_for_each(|package| primary.write_all(&package.xml))?;
    writeln!(primary, "</metadata>")?;
    let primary = gathering.cache.keep(&primary.finish()?[..], None)?;
    let contents = format!(
        r#"<?xml version="1.0" encoding="UTF-8"?><repomd xmlns="http://linux.duke.edu/metadata/repo"><data type="primary"><checksum type="sha256">{}</checksum><location href="{PRIMARY}"/><timestamp>1</timestamp><size>{}</size></data></repomd>"#,
        primary.digest, primary.size
    );
    gathering.add_index(PRIMARY.to_owned(), primary);
    gathering.add_index("repodata/repomd.xml".to_owned(), gathering.cache.keep(contents.as_bytes(), None)?);
    Ok(())
}

fn parse(index: impl BufRead, base: &str, machine: &str, packages: &mut Packages) -> Result<()> {
    let endings = [machine, "noarch"].map(|arch| format!(".{arch}.rpm"));
    each_entry(index, "package", |_, package| {
        // dnf installs a module's package only beside the module's own metadata.
        let is_usable =
            endings.iter().any(|ending| package.path.ends_with(ending)) && !package.path.contains(".module");
        if is_usable && packages.get(&package.name).is_none_or(|other| other.built < package.built) {
            packages.insert(package.name.clone(), Package { base: base.to_owned(), ..package });
        }
    })
}

/// Gives each element named `element`, with its type. repomd.xml's have a location and a digest as packages do.
fn each_entry(xml: impl BufRead, element: &str, mut take: impl FnMut(&str, Package)) -> Result<()> {
    let (mut reader, mut buffer) = (Reader::from_reader(xml), Vec::new());
    let (mut entry, mut kind, mut inside) = (Package::default(), String::new(), String::new());
    loop {
        buffer.clear();
        let event = reader.read_event_into(&mut buffer)?;
        match &event {
            Event::Eof => return Ok(()),
            Event::Start(tag) if name_of(tag) == element => {
                (entry, kind) = (Package::default(), attribute(tag, "type")?)
            }
            Event::Start(tag) => inside = name_of(tag),
            Event::End(_) => inside.clear(),
            Event::Empty(tag) => match (name_of(tag).as_str(), inside.as_str()) {
                ("location", _) => entry.path = attribute(tag, "href")?,
                ("time", _) => entry.built = attribute(tag, "build")?.parse().unwrap_or_default(),
                ("rpm:entry", "rpm:provides") => entry.provides.push(attribute(tag, "name")?),
                ("rpm:entry", "rpm:requires") => {
                    let name = first_name(&attribute(tag, "name")?);
                    // It may have the architecture after it: `glibc(x86-64)`.
                    let package =
                        name.split('(').next().filter(|_| attribute(tag, "flags").is_ok_and(|flags| flags == "EQ"));
                    entry.tied_to.extend(package.map(String::from));
                    entry.needs.push(vec![name]);
                }
                ("size", _) => entry.size = attribute(tag, "package")?.parse().unwrap_or_default(),
                _ => {}
            },
            Event::Text(text) => match (inside.as_str(), text.to_string()) {
                ("name", text) => entry.name = text,
                ("rpm:sourcerpm", text) => entry.source = text,
                ("checksum", text) => entry.digest = text,
                ("file", text) => entry.provides.push(text),
                _ => {}
            },
            _ => {}
        }
        let is_the_end = matches!(&event, Event::End(tag) if tag.name().as_ref() == element);
        Writer::new(&mut entry.xml).write_event(event)?;
        if is_the_end {
            take(&kind, std::mem::take(&mut entry));
        }
    }
}

/// Of a condition such as `(a >= 1 if b)`, what it may ask for.
fn first_name(need: &str) -> String {
    need.trim_start_matches('(').split(' ').next().unwrap_or_default().to_owned()
}

fn name_of(tag: &BytesStart) -> String {
    tag.name().as_ref().to_owned()
}

fn attribute(tag: &BytesStart, name: &str) -> Result<String> {
    Ok(tag.try_get_attribute(name)?.map(|found| found.value.to_string()).unwrap_or_default())
}

#[test]
fn needs_are_followed_through_files_and_conditions_to_the_newest_build() {
    let entry = |name: &str, file: &str, built: u32, format: &str| {
        format!(
            "<package type=\"rpm\">\n <name>{name}</name>\n <summary>a &amp; b</summary><time file=\"9\" build=\"{built}\"/>\
             <location href=\"{file}.rpm\"/><format>{format}</format></package>"
        )
    };
    let list = |kind: &str, name: &str| format!("<rpm:{kind}><rpm:entry name=\"{name}\"/></rpm:{kind}>");
    let first = entry(
        "a",
        "a.x86_64",
        1,
        &[list("requires", "/bin/sh"), list("requires", "(c(x) &gt;= 1 if d)"), list("conflicts", "d")].concat(),
    );
    let others = [
        entry("b", "b-2.noarch", 2, "<file>/bin/sh</file>"),
        entry("b", "b-1.noarch", 1, "<file>/bin/sh</file>"),
        entry("c", "c.x86_64", 1, &list("provides", "c(x)")),
        entry("c", "c.i686", 2, &list("provides", "c(x)")),
        entry("d", "d.x86_64", 1, ""),
    ];
    let mut packages = Packages::new();
    parse(format!("<metadata>{first}{}</metadata>", others.concat()).as_bytes(), "", "x86_64", &mut packages).unwrap();
    assert_eq!(super::needed_for(&packages, &["a"]), ["a.x86_64.rpm", "b-2.noarch.rpm", "c.x86_64.rpm"]);
    assert_eq!(packages["a"].xml, first.as_bytes());
}
