use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::batch::Job;
use super::field::{Field, Form, Presence};
use super::filters::from_data;
use super::kinds::{KINDS, Kind};
use super::*;
use crate::ssh::Script;

const HOSTILE: &str = r#"(/|[a-z]{1,3}|[^\x00]|['"\\\n $`;!#*-]|\$\(echo ran\)|`echo ran`|\{\{ 1 \+ 1 \}\}|\{%|密码|\nkw_request\n|\n\}\n){0,8}"#;

/// Something valid, for the fields that are not under test.
fn filler(field: &Field) -> Value {
    match field.form {
        Form::Path => "/path".into(),
        Form::Url => "https://example.com".into(),
        Form::Choice(choices) => choices[0].into(),
        Form::Number => "1".into(),
        Form::SourceFile | Form::ShellFile => "file".into(),
        _ => "word".into(),
    }
}

/// A role whose one step has `{{ text }}` in `field`.
fn role_with(kind: &Kind, field: &Field) -> Role {
    let is_needed =
        |other: &&Field| !matches!(other.presence, Presence::Default(_)) || kind.one_of.first() == Some(&other.key);
    let others = kind.fields.iter().filter(is_needed).filter(|other| other.variable != field.variable);
    let mut fields: Value = others.map(|other| (other.key, filler(other))).collect();
    fields[field.key] = match field.form {
        Form::Arguments => json!(["program", "{{ text }}"]),
        Form::Environment | Form::Data => json!({"VALUE": "{{ text }}"}),
        Form::TemplateFile => json!("template"),
        _ => json!("{{ text }}"),
    };
    let folder = tempfile::tempdir().unwrap();
    let role = json!({"takes": {"text": {"type": "string"}}, "steps": [{kind.name: fields}]}).to_string();
    for (path, text) in [("role.yaml", &*role), ("templates/template", "{{ text }}"), ("files/file", "")] {
        std::fs::create_dir_all(folder.path().join(path).parent().unwrap()).unwrap();
        std::fs::write(folder.path().join(path), text).unwrap();
    }
    Role::load("test", &Folder::OnDisk(folder.path().to_owned()), false).unwrap()
}

/// What the step's shell would find in the field, or the refusal.
fn through_the_shell(role: &Role, field: &Field, text: &str) -> Result<String, String> {
    let step = &role.steps[0];
    let rendered =
        step.render(&role.templates, &from_data(json!({"text": text}))).map_err(|wrong| wrong.fault.message)?.remove(0);
    let source = match field.form {
        Form::Arguments => "2",
        Form::Environment => "VALUE",
        _ => field.variable,
    };
    // The step's own function gives way to one that prints the value.
    let script = Script::to("echo").set("kw_function", step.kind.function).set("kw_source", source);
    let script = script.code(r#"eval "$kw_function() { environment; printf %s \"\$$kw_source\"; }""#);
    Ok(Job { role, step: Some((step, rendered)), debts: Default::default() }.write(script).code("step").output_here())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_in_any_field_reaches_the_shell_unchanged_or_is_refused_by_name(text in HOSTILE) {
        let is_rendered = |field: &&Field| {
            !matches!(field.form, Form::Shell | Form::ShellFile | Form::SourceFile | Form::Identifier) && (field.key != "type" || field.form == Form::Word)
        };
        for (kind, field) in KINDS.iter().flat_map(|kind| kind.fields.iter().filter(is_rendered).map(move |field| (kind, field))) {
            let expected = match field.form {
                Form::Data => json!({"VALUE": text}).to_string(),
                Form::Words => text.split_whitespace().collect::<Vec<_>>().join(" "),
                Form::Path => format!("/{}", text.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/")),
                _ => text.clone(),
            };
            match through_the_shell(&role_with(kind, field), field, &text) {
                Ok(arrived) => prop_assert_eq!(arrived, expected, "{}.{}", kind.name, field.key),
                Err(refusal) => prop_assert!(refusal.starts_with(&format!("`{}` must be", field.key)), "{}", refusal),
            }
        }
    }
}

#[test]
fn every_built_in_role_loads() {
    for name in Library::built_in_names() {
        assert!(!Library::built_in(name).unwrap().description.is_empty(), "{name}");
    }
}
