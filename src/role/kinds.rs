//! Every kind of step: its fields, and the shell that carries it out.
//!
//! The shell gets each field as a variable of the same name, checked and quoted.

use super::field::Field;
use super::field::Form::{self, *};
use crate::ssh::template;

pub struct Kind {
    pub name: &'static str,
    /// The first is the one that the short form, `kind: value`, sets.
    pub fields: &'static [Field],
    pub shell: &'static [&'static str],
    pub function: &'static str,
    /// At least one of these fields must be given.
    pub one_of: &'static [&'static str],
    /// Whether it runs on a control plane, whichever host its role runs on.
    pub on_control_plane: bool,
    /// Whether a change by it may alter anything on the host, so that a plan cannot judge later steps.
    pub is_opaque: bool,
}

macro_rules! kind {
    ($name:literal, [$($field:expr),* $(,)?] $(+ $helper:literal)? $(, $option:ident: $value:expr)* $(,)?) => {
        Kind {
            $($option: $value,)*
            ..Kind {
                name: $name,
                fields: &[$($field),*],
                shell: &[$(template!($helper),)? include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/templates/steps/", $name, ".sh"))],
                function: concat!("step_", $name),
                one_of: &[],
                on_control_plane: false,
                is_opaque: false,
            }
        }
    };
}

const fn required(key: &'static str, form: Form) -> Field {
    Field::required(key, form)
}

const fn optional(key: &'static str, form: Form) -> Field {
    Field::optional(key, form)
}

const fn flag(key: &'static str, default: bool) -> Field {
    Field::or(key, Bool, if default { "true" } else { "false" })
}

const fn timeout(seconds: &'static str) -> Field {
    Field::or("timeout", Number, seconds)
}

const PATH: Field = required("path", Path);
const NAME: Field = required("name", Word);
const STATE: Field = Field::or("state", Choice(&["present", "absent"]), "present");
const MODE: Field = optional("mode", Mode);
const OWNER: Field = optional("owner", Word);
const GROUP: Field = optional("group", Word);
const VALIDATE: Field = optional("validate", Shell);
const CONTENT: Field = optional("content", Text).or_secret();
const TEMPLATE: Field = optional("template", TemplateFile).setting("content").or_secret();
const SOURCE: Field = optional("source", SourceFile).setting("content");
const CHECKSUM: Field = optional("checksum", Checksum);
const RUN: Field = optional("run", Shell);
const ARGV: Field = optional("argv", Arguments).setting("run");
const ENV: Field = optional("env", Environment).or_secret();
const STDIN: Field = optional("stdin", Text).or_secret();
const USER: Field = optional("user", Word);
const DIRECTORY: Field = optional("directory", Path);
const TYPES: Form = Choice(&["string", "int", "bool", "path", "ip", "cidr", "version", "secret", "list", "map"]);

#[rustfmt::skip]
pub static KINDS: &[Kind] = &[
    kind!("file", [PATH, CONTENT, TEMPLATE, SOURCE, MODE, OWNER, GROUP, VALIDATE, STATE]),
    kind!("directory", [PATH, MODE, OWNER, GROUP, STATE, flag("force", false)]),
    kind!("link", [PATH, Field::required_if_present("to", Line), STATE]),
    kind!("line", [
        PATH, Field::required_if_present("line", Line).or_secret(), optional("match", Line), flag("create", false),
        MODE, OWNER, GROUP, VALIDATE, STATE,
    ], one_of: &["line", "match"]),
    kind!("block", [
        PATH, Field::required_if_present("content", Text).or_secret(), TEMPLATE, optional("marker", Word),
        Field::or("comment", Line, "#"), flag("create", false), MODE, OWNER, GROUP, VALIDATE, STATE,
    ]),
    kind!("package", [
        optional("name", Words), optional("debian", Words), optional("redhat", Words), optional("hold", Words),
        Field::or("state", Choice(&["present", "absent", "latest"]), "present"), flag("everything", false),
    ], one_of: &["name", "debian", "redhat", "hold", "everything"], is_opaque: true),
    kind!("repository", [
        NAME, Field::required_if_present("url", Url), Field::required_if_present("key", Url), optional("suite", Phrase),
        optional("components", Words), optional("exclude", Words), STATE,
    ]),
    kind!("service", [NAME, optional("state", Choice(&["started", "stopped"])), optional("enabled", Bool)], one_of: &["state", "enabled"]),
    kind!("sysctl", [NAME, Field::required_if_present("value", Line), STATE]),
    kind!("module", [NAME, optional("provides", Path), STATE]),
    kind!("user", [
        NAME, optional("groups", Words), optional("shell", Path), optional("home", Path), optional("uid", Number), flag("system", false),
        optional("keys", Lines), flag("only_these_keys", false), optional("password_hash", Line).or_secret(), STATE,
    ]),
    kind!("filesystem", [required("device", Path), Field::or("type", Choice(&["ext4", "xfs", "btrfs"]), "ext4"), optional("label", Word)]),
    kind!("mount", [
        PATH, Field::required_if_present("source", Line), Field::required_if_present("type", Word), Field::or("options", Phrase, "defaults"), STATE,
    ], is_opaque: true),
    kind!("download", [
        required("url", Url), PATH, CHECKSUM, flag("unpack", false), Field::or("strip", Number, "0"), optional("only", Line),
        optional("creates", Path), MODE, OWNER, GROUP, timeout("1500"),
    ], is_opaque: true),
    kind!("fetch", [PATH, optional("to", LocalPath)]),
    kind!("command", [
        RUN, ARGV, optional("creates", Path), optional("unless", Shell), ENV, STDIN, USER, DIRECTORY, timeout("1500"),
        Field::or("retries", Number, "0"), Field::or("delay", Number, "2"),
    ], one_of: &["run", "argv"], is_opaque: true),
    kind!("script", [required("file", ShellFile), ENV, STDIN, USER, DIRECTORY, timeout("1500")]),
    kind!("capture", [
        required("name", Identifier), RUN, ARGV, Field::or("type", TYPES, "string"), ENV, STDIN, USER, DIRECTORY, timeout("300"),
    ], one_of: &["run", "argv"]),
    kind!("wait", [
        optional("port", Number), Field::or("host", Word, "127.0.0.1"), optional("path", Path), RUN, ENV, STDIN, timeout("300"),
    ], one_of: &["port", "path", "run"]),
    kind!("reboot", [optional("if_exists", Path), timeout("600")], is_opaque: true),
    kind!("manifest", [
        SOURCE, TEMPLATE, CONTENT, optional("url", Url), CHECKSUM, optional("namespace", Word), flag("wait", true), timeout("300"), STATE,
    ] + "steps/kubernetes.sh", one_of: &["source", "template", "content", "url"], on_control_plane: true),
    kind!("helm", [
        NAME, Field::required_if_present("chart", Phrase), optional("source", SourceFile).setting("chart"), optional("repository", Url),
        optional("version", Word), Field::or("namespace", Word, "default"), Field::or("values", Data, "{}").or_secret(),
        flag("wait", true), timeout("300"), STATE,
    ] + "steps/kubernetes.sh", on_control_plane: true),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_kind_with_every_field() {
        let manual = include_str!("../../docs/steps.md");
        for kind in KINDS {
            let row = manual.lines().find(|line| line.starts_with(&format!("| `{}` |", kind.name)));
            let row = row.unwrap_or_else(|| panic!("docs/steps.md lacks `{}`", kind.name));
            for field in kind.fields {
                assert!(
                    row.contains(&format!("`{}`", field.key)),
                    "docs/steps.md lacks `{}` of `{}`",
                    field.key,
                    kind.name
                );
            }
        }
    }
}
