//! Every kind of step: its fields, and the shell that carries it out.
//!
//! The shell gets each field as a variable of the same name, checked and quoted.

use super::field::{Field, Type};
use crate::ssh::template;

pub struct Kind {
    pub name: &'static str,
    /// The first is the one that the short form, `kind: value`, sets.
    pub fields: &'static [Field],
    pub shell: &'static str,
    pub function: &'static str,
}

macro_rules! kind {
    ($name:literal, $shell:literal, [$($field:expr),* $(,)?]) => {
        Kind { name: $name, fields: &[$($field),*], shell: template!($shell), function: concat!("step_", $name) }
    };
}

const ENV: Field = Field::optional("env", Type::Environment);
const STDIN: Field = Field::optional("stdin", Type::Text);
const TIMEOUT: Field = Field::or("timeout", Type::Number, "1500");

pub static KINDS: &[Kind] = &[
    kind!(
        "file",
        "steps/file.sh",
        [
            Field::required("path", Type::Path),
            Field::optional("content", Type::Text),
            Field::optional("template", Type::TemplateFile).into_variable("content"),
            Field::optional("source", Type::LiteralFile).into_variable("content"),
            Field::optional("mode", Type::Mode),
            Field::optional("owner", Type::Word),
            Field::optional("group", Type::Word),
        ]
    ),
    kind!(
        "package",
        "steps/package.sh",
        [
            Field::optional("name", Type::Words),
            Field::optional("debian", Type::Words),
            Field::optional("redhat", Type::Words),
            Field::optional("hold", Type::Words),
        ]
    ),
    kind!(
        "repository",
        "steps/repository.sh",
        [
            Field::required("name", Type::Word),
            Field::required("url", Type::Url),
            Field::required("key", Type::Url),
            Field::optional("suite", Type::Word),
            Field::optional("components", Type::Words),
            Field::optional("exclude", Type::Words),
        ]
    ),
    kind!(
        "service",
        "steps/service.sh",
        [
            Field::required("name", Type::Word),
            Field::optional("state", Type::Choice(&["started", "stopped"])),
            Field::optional("enabled", Type::Bool),
        ]
    ),
    kind!("sysctl", "steps/sysctl.sh", [Field::required("name", Type::Word), Field::required("value", Type::Line)]),
    kind!("module", "steps/module.sh", [Field::required("name", Type::Word), Field::optional("provides", Type::Path)]),
    kind!("script", "steps/script.sh", [Field::required("file", Type::LiteralFile), ENV, STDIN, TIMEOUT]),
    kind!(
        "capture",
        "steps/capture.sh",
        [Field::required("name", Type::Identifier), Field::required("run", Type::Shell), ENV, STDIN, TIMEOUT,]
    ),
];
