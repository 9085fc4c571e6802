//! From a step as written to one that can be rendered, refusing all that can be known to be wrong.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;

use super::dynamic::{Dynamic, Scalars};
use super::field::{Field, Form, Presence, is_identifier};
use super::folder::{Folder, Source};
use super::interface::{Interface, check_name};
use super::kinds::{KINDS, Kind};
use super::step::{Step, input_of, must_be};
use super::templates::{Fault, Templates, lone_expression};
use super::types::{Base, Type};
use crate::inventory::yaml::{At, Loose, Mistake};
use crate::report::Problem;

/// One kind with its fields, and any of `MODIFIERS`.
pub type WrittenStep = IndexMap<At<String>, Loose>;

const MODIFIERS: [&str; 6] = ["name", "id", "when", "for_each", "restart", "reload"];

type Result<T> = std::result::Result<T, Mistake>;

/// What the next step of a role may name.
pub struct Scope<'a> {
    /// Each name, and whether it is secret.
    names: BTreeMap<String, bool>,
    /// The path and marker of each block so far.
    blocks: BTreeSet<[Option<String>; 2]>,
    interface: &'a Interface,
    templates: &'a mut Templates,
    folder: &'a Folder,
}

impl<'a> Scope<'a> {
    pub fn new(
        context: impl Iterator<Item = &'static str>,
        interface: &'a Interface,
        templates: &'a mut Templates,
        folder: &'a Folder,
    ) -> Self {
        let mut names: BTreeMap<_, _> = context.map(|name| (name.to_owned(), name == super::NODE_SECRETS)).collect();
        names.extend(templates.globals().map(|name| (name.to_owned(), false)));
        names.extend(interface.inputs().map(|(name, kind)| (name.value.clone(), kind.is_secret())));
        Self { names, blocks: BTreeSet::new(), interface, templates, folder }
    }

    pub fn compile(&mut self, At { line, value: written }: At<WrittenStep>) -> Result<Step> {
        let (modifiers, actions): (Vec<_>, Vec<_>) =
            written.into_iter().partition(|(key, _)| MODIFIERS.contains(&key.as_str()));
        let (kind, key, fields) = only_action(line, actions)?;
        let mut step = Step {
            line,
            kind,
            name: None,
            subject: String::new(),
            id: None,
            when: None,
            for_each: None,
            debts: Vec::new(),
            fields: Vec::new(),
            upload: None,
            capture: None,
            variables: BTreeSet::new(),
            is_secret: false,
        };
        // `for_each` goes first, since it brings `item` into being.
        let (loops, modifiers): (Vec<_>, Vec<_>) = modifiers.into_iter().partition(|(key, _)| key.value == "for_each");
        for (key, value) in loops.iter().chain(&modifiers) {
            self.modify(&mut step, key, value)?;
        }
        let written = written_fields(kind, &key, fields)?;
        for (field, value) in &written {
            self.add_field(&mut step, field, value)?;
        }
        self.names.remove("item");
        self.declare(&mut step, &written)?;
        Ok(step)
    }

    fn modify(&mut self, step: &mut Step, key: &At<String>, value: &Loose) -> Result<()> {
        let (line, fault) = (key.line, |fault: Fault| key.mistake(fault.message));
        let text = || value.text().ok_or_else(|| key.mistake(format!("`{}` must be text", key.value)));
        let texts = || match value {
            Loose::List(items) => items.iter().map(Loose::text).collect::<Option<Vec<_>>>().ok_or_else(|| {
                key.mistake(format!("each item of `{}` must be text", key.value))
                    .hint("put quotes around one that holds `: `")
            }),
            _ => text().map(|only| vec![only]),
        };
        match key.as_str() {
            "name" => step.name = Some(text()?.to_owned()),
            "id" if is_identifier(text()?) => step.id = Some(text()?.to_owned()),
            "id" => return Err(key.mistake("an `id` is made of letters, digits and `_`")),
            "when" => {
                // A list means all of its tests, and braces are allowed, as Ansible users write them.
                let tests = texts()?;
                if tests.iter().any(|test| {
                    test.contains("family") && ["RedHat", "Debian"].iter().any(|ansibles| test.contains(ansibles))
                }) {
                    return Err(key.mistake("a family is `debian` or `redhat`, in lower case"));
                }
                let tests: Vec<_> =
                    tests.into_iter().map(|test| format!("({})", lone_expression(test).unwrap_or(test))).collect();
                let test = self.templates.expression(&tests.join(" and ")).map_err(fault)?;
                self.admit(step, line, &test.0.variables)?;
                step.when = Some(At { line, value: test });
            }
            "for_each" => {
                let items = match value.text().filter(|text| lone_expression(text).is_none()) {
                    Some(bare) => self.templates.expression(bare).map(Dynamic::Typed),
                    None => Dynamic::collection(value, Scalars::Data, self.templates),
                };
                let items = items.map_err(fault)?;
                let is_secret = self.admit(step, line, items.variables())?;
                self.names.insert("item".to_owned(), is_secret);
                step.for_each = Some(At { line, value: items });
            }
            _ if step.kind.on_control_plane => {
                return Err(key.mistake(format!("a `{}` step restarts no unit", step.kind.name)));
            }
            verb => {
                for unit in texts()? {
                    let unit = Form::Word
                        .check_text(unit)
                        .map_err(|wanted| key.mistake(format!("`{verb}` takes {wanted}, as it is")))?;
                    step.debts.push(format!("{verb}.{}", unit.trim_end_matches(".service")));
                }
            }
        }
        Ok(())
    }

    fn add_field(&mut self, step: &mut Step, field: &Field, written: &At<Loose>) -> Result<()> {
        let unreadable = |problem: Problem| written.mistake(problem.to_string().replace("\n  caused by", ""));
        let fault = |fault: Fault| written.mistake(fault.message);
        let fixed = |text: &str| Dynamic::Fixed(text.into());
        let value = match (field.form, written.text()) {
            (Form::Shell | Form::Identifier, Some(text)) => fixed(text),
            (Form::ShellFile, Some(name)) => {
                fixed(self.folder.document(&format!("files/{name}")).map_err(unreadable)?.text())
            }
            (Form::SourceFile, Some(name)) => match self.folder.source(name).map_err(unreadable)? {
                Source::Text(_) if field.variable == "chart" => {
                    return Err(written.mistake("`source` must be a chart's .tgz, from `helm package`"));
                }
                Source::Text(text) => fixed(&text),
                Source::Upload(upload) => {
                    step.upload = Some(upload);
                    fixed("")
                }
            },
            (Form::TemplateFile, Some(name)) => {
                let document = self.folder.document(&format!("templates/{name}")).map_err(unreadable)?;
                let in_file = |fault: Fault| written.mistake(format!("{}: {}", document.name, fault.message));
                Dynamic::Text(self.templates.template(document.text()).map_err(in_file)?)
            }
            (Form::Data, _) => Dynamic::collection(written, Scalars::Data, self.templates).map_err(fault)?,
            (form, _) if form.is_collection() => {
                Dynamic::collection(written, Scalars::Text, self.templates).map_err(fault)?
            }
            (_, Some(_)) => Dynamic::compile(written, Scalars::Text, self.templates).map_err(fault)?,
            (_, None) => return Err(written.mistake(must_be(field, "text"))),
        };
        if field.form == Form::Shell && self.looks_rendered(written.text().unwrap_or_default()) {
            let mistake = written.mistake(format!("`{}` is shell, and is never rendered", field.key));
            return Err(mistake.hint(r#"pass the value with `env: {NAME: "{{ value }}"}`, and use "$NAME""#));
        }
        if field.key == "match"
            && written.text().is_some_and(|pattern| pattern.contains(r"\d") || pattern.contains("(?"))
        {
            return Err(written
                .mistake(r"`match` is a POSIX expression, which has no `\d` or `(?`")
                .hint("write [0-9] for a digit"));
        }
        if value.variables().is_empty() {
            let constant = value.evaluate(self.templates, &minijinja::context! {}).map_err(fault)?;
            field.form.check(&constant).map_err(|wanted| written.mistake(must_be(field, &wanted)))?;
        }
        if self.admit(step, written.line, value.variables())? {
            if !field.may_be_secret {
                let mistake = written.mistake(format!("`{}` would put a secret where others can see it", field.key));
                return Err(mistake.hint("a secret can go in a file's content, or reach a command by `env` or `stdin`"));
            }
            step.is_secret = true;
        }
        if step.fields.is_empty() && field.key != "content" {
            step.subject = written.text().map_or_else(
                || written.json().to_string().replace(['[', ']', '"'], "").replace(',', " "),
                String::from,
            );
        }
        step.fields.push((*field, At { line: written.line, value }));
        Ok(())
    }

    /// Whether shell has `{{ name }}` with a name of ours in it. Go's templates, as in `{{.Name}}`, do not.
    fn looks_rendered(&self, shell: &str) -> bool {
        let first_word = |rest: &str| {
            rest.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default().to_owned()
        };
        shell
            .split("{{")
            .skip(1)
            .map(first_word)
            .any(|word| self.names.contains_key(&word) && !self.templates.globals().any(|global| global == word))
    }

    /// Notes that the step names `variables`, each of which must be declared. Says whether any is secret.
    fn admit<'v>(&self, step: &mut Step, line: usize, variables: impl IntoIterator<Item = &'v String>) -> Result<bool> {
        let mut is_secret = false;
        for path in variables {
            let name = input_of(path);
            is_secret |= *self.names.get(name).ok_or_else(|| {
                let mistake = Mistake::at(line, format!("`{name}` is not declared"));
                match crate::report::closest(name, self.names.keys().map(String::as_str)) {
                    Some(meant) => mistake.hint(format!("did you mean `{meant}`?")),
                    None if name.starts_with("changed") => {
                        mistake.hint("give an earlier step an `id`, and write `changed.ID`")
                    }
                    None => mistake.hint("declare it under `takes` or `needs`, or `capture` it in an earlier step"),
                }
            })?;
            step.variables.insert(path.clone());
        }
        Ok(is_secret)
    }

    /// Makes what the step captures, and whether it changed anything, known to later ones.
    fn declare(&mut self, step: &mut Step, written: &[(Field, At<Loose>)]) -> Result<()> {
        let text = |key: &str| written.iter().find(|(field, _)| field.key == key).and_then(|(_, value)| value.text());
        let mut declared = step.id.iter().map(|id| (format!("changed.{id}"), false)).collect::<Vec<_>>();
        if step.kind.name == "block" && step.when.is_none() && step.for_each.is_none() {
            let place = ["path", "marker"].map(|key| text(key).map(String::from));
            if !self.blocks.insert(place) {
                return Err(Mistake::at(step.line, "this block would replace an earlier one in the same file")
                    .hint("give it a `marker` of its own"));
            }
        }
        if let Some(name) = text("name").filter(|_| step.kind.name == "capture") {
            let name = At { line: step.line, value: name.to_owned() };
            check_name(&name)?;
            if step.for_each.is_some() {
                return Err(name.mistake("a `capture` runs once, so it has no `for_each`"));
            }
            let own = text("type").map(|word| {
                serde_json::from_value::<Base>(word.to_lowercase().into())
                    .map_err(|_| name.mistake("`type` is never rendered"))
            });
            let (own, given) = (own.transpose()?, self.interface.gives.get(&name).map(|given| given.kind()));
            if own.zip(given).is_some_and(|(own, given)| own != given.base) {
                return Err(name.mistake(format!("`{}` has another type under `gives`", name.value)));
            }
            let kind = given.unwrap_or(Type::plain(own.unwrap_or(Base::String)));
            if step.is_secret && given.is_some_and(|given| !given.is_secret()) {
                return Err(name.mistake(format!(
                    "`{}` is made from a secret, so it must be given as `type: secret`",
                    name.value
                )));
            }
            step.is_secret |= kind.is_secret();
            step.capture = Some((name.value.clone(), kind));
            declared.push((name.value, step.is_secret));
        }
        match declared.into_iter().find(|(name, is_secret)| self.names.insert(name.clone(), *is_secret).is_some()) {
            Some((name, _)) => {
                Err(Mistake::at(step.line, format!("`{name}` is declared already")).hint("choose another name"))
            }
            None => Ok(()),
        }
    }
}

fn only_action(line: usize, mut actions: Vec<(At<String>, Loose)>) -> Result<(&'static Kind, At<String>, Loose)> {
    let names: Vec<_> = KINDS.iter().map(|kind| kind.name).collect();
    if let Some((key, _)) = actions.iter().find(|(key, _)| !names.contains(&key.as_str())) {
        let mistake = key.mistake(format!("unknown key `{}`", key.value));
        return Err(match ansible_word(key.rsplit('.').next().unwrap_or_default()) {
            Some(ours) => mistake.hint(format!("here that is `{ours}`")),
            None => mistake.suggest(key, &[&names[..], &MODIFIERS].concat()),
        });
    }
    let (Some((key, fields)), true) = (actions.pop(), actions.is_empty()) else {
        return Err(Mistake::at(line, "a step does exactly one thing")
            .hint(format!("give each step one of: {}", names.join(", "))));
    };
    Ok((KINDS.iter().find(|kind| kind.name == key.value).expect("the key was checked"), key, fields))
}

/// Our word for one of Ansible's.
fn ansible_word(word: &str) -> Option<&'static str> {
    Some(match word {
        "copy" | "template" => "file",
        "lineinfile" => "line",
        "blockinfile" => "block",
        "apt" | "yum" | "dnf" => "package",
        "shell" => "command",
        "get_url" | "unarchive" => "download",
        "systemd" | "systemd_service" => "service",
        "loop" | "with_items" => "for_each",
        "notify" => "restart",
        "register" => "capture",
        "dest" => "path",
        "src" => "source",
        "regexp" => "match",
        "cmd" => "run",
        "chdir" => "directory",
        _ => return None,
    })
}

/// The step's fields in its kind's order, each known, and none missing or excluded by another.
fn written_fields(kind: &Kind, action: &At<String>, written: Loose) -> Result<Vec<(Field, At<Loose>)>> {
    let written = match written {
        Loose::Mapping(fields) => fields,
        Loose::Nothing => IndexMap::new(),
        short => [(At { line: action.line, value: kind.fields[0].key.to_owned() }, short)].into(),
    };
    let keys: Vec<_> = kind.fields.iter().map(|field| field.key).collect();
    if let Some(key) = written.keys().find(|key| !keys.contains(&key.as_str())) {
        let mistake = key.mistake(format!("`{}` has no field `{}`", kind.name, key.value));
        return Err(mistake.suggest(ansible_word(key).unwrap_or(key), &keys));
    }
    let find = |field: &Field| {
        written
            .iter()
            .find(|(key, _)| key.value == field.key)
            .map(|(key, value)| (*field, At { line: key.line, value: value.clone() }))
    };
    let fields: Vec<_> = kind.fields.iter().filter_map(find).collect();

    let is_absent = fields.iter().any(|(field, value)| {
        field.key == "state" && value.text().is_some_and(|state| state.eq_ignore_ascii_case("absent"))
    });
    for field in kind.fields {
        let setters: Vec<_> = fields.iter().filter(|(given, _)| given.variable == field.variable).collect();
        let is_needed =
            field.presence == Presence::Required || (field.presence == Presence::RequiredIfPresent && !is_absent);
        match setters[..] {
            [] if is_needed => return Err(action.mistake(format!("`{}` needs `{}`", kind.name, field.key))),
            [(one, _), (other, value), ..] => {
                return Err(value.mistake(format!("`{}` and `{}` cannot both be given", one.key, other.key)));
            }
            _ => {}
        }
    }
    if !kind.one_of.is_empty() && !fields.iter().any(|(field, _)| kind.one_of.contains(&field.key)) {
        return Err(action.mistake(format!("`{}` needs one of: {}", kind.name, kind.one_of.join(", "))));
    }
    Ok(fields)
}
