//! A compiled step, and its values for one host.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use minijinja::Value;
use minijinja::value::{ValueKind, merge_maps};

use super::dynamic::Dynamic;
use super::field::{Checked, Field, Presence};
use super::folder::Upload;
use super::kinds::Kind;
use super::templates::{Expression, Fault, Templates};
use super::types::Type;
use crate::inventory::yaml::{At, Mistake};

pub struct Step {
    pub line: usize,
    pub kind: &'static Kind,
    pub name: Option<String>,
    /// What the step is about, as it is written: for a title before there are values.
    pub subject: String,
    /// Lets later steps ask for `changed.ID`.
    pub id: Option<String>,
    pub when: Option<At<Expression>>,
    pub for_each: Option<At<Dynamic>>,
    /// The restarts and reloads that a change makes necessary, as `restart.UNIT` or `reload.UNIT`.
    pub debts: Vec<String>,
    pub fields: Vec<(Field, At<Dynamic>)>,
    pub upload: Option<Upload>,
    /// The value that a `capture` gives to later steps.
    pub capture: Option<(String, Type)>,
    /// Everything that the step's templates name, with attributes: `host.name`.
    pub variables: BTreeSet<String>,
    /// Whether a secret goes into it, or comes out.
    pub is_secret: bool,
}

/// A step, or one round of its loop, with the values for one host.
#[derive(Default)]
pub struct Rendered {
    pub variables: IndexMap<&'static str, String>,
    pub given: Vec<&'static str>,
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
}

impl Rendered {
    pub fn get(&self, variable: &str) -> &str {
        self.variables.get(variable).map_or("", String::as_str)
    }
}

/// A fault, and the line of the role that it is on.
pub struct Misrender {
    pub line: usize,
    pub fault: Fault,
}

impl From<Misrender> for Mistake {
    fn from(Misrender { line, fault }: Misrender) -> Self {
        Self::at(line, fault.message)
    }
}

impl Step {
    pub fn captures(&self) -> Option<&str> {
        self.capture.as_ref().map(|(name, _)| name.as_str())
    }

    pub fn restarts(&self) -> bool {
        self.debts.iter().any(|debt| debt.starts_with("restart."))
    }

    /// The values of its role that it waits for: `share`, or `changed.config`.
    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().map(|path| input_of(path))
    }

    /// What progress and errors call this step.
    pub fn title(&self, rendered: Option<&Rendered>) -> String {
        self.name
            .clone()
            .unwrap_or_else(|| format!("{} {}", self.kind.name, self.about(rendered)).trim_end().to_owned())
    }

    /// The step's name, or else what it acts on.
    pub fn topic(&self, rendered: &Rendered) -> String {
        self.name.clone().unwrap_or_else(|| self.about(Some(rendered)))
    }

    fn about(&self, rendered: Option<&Rendered>) -> String {
        let first = self
            .fields
            .first()
            .filter(|(field, value)| !field.may_be_secret && !matches!(value.value, Dynamic::Fixed(_)));
        let about = match first.zip(rendered) {
            Some((_, rendered)) if !rendered.arguments.is_empty() => rendered.arguments.join(" "),
            Some(((field, _), rendered)) => rendered.get(field.variable).to_owned(),
            None => self.subject.clone(),
        };
        format!("{:.100}", about.lines().next().unwrap_or_default())
    }

    /// The step for one host: once, once for each item, or not at all.
    pub fn render(&self, templates: &Templates, context: &Value) -> Result<Vec<Rendered>, Misrender> {
        let mut rounds = Vec::new();
        for context in self.contexts(templates, context)? {
            let holds = |test: &At<Expression>| {
                templates.evaluate(test, &context).map_err(|fault| Misrender { line: test.line, fault })
            };
            if self.when.as_ref().map(holds).transpose()?.is_none_or(|verdict| verdict.is_true()) {
                rounds.push(self.render_fields(templates, &context)?);
            }
        }
        Ok(rounds)
    }

    /// A mapping's items are its entries, each with a `key` and a `value`.
    fn contexts(&self, templates: &Templates, context: &Value) -> Result<Vec<Value>, Misrender> {
        let Some(for_each) = &self.for_each else { return Ok(vec![context.clone()]) };
        let wrong = |fault| Misrender { line: for_each.line, fault };
        let all = for_each.evaluate(templates, context).map_err(wrong)?;
        let item = |each: Value| match all.kind() {
            ValueKind::Map => minijinja::context! { value => all.get_item(&each).unwrap_or_default(), key => each },
            _ => each,
        };
        match all.try_iter() {
            Ok(items) if matches!(all.kind(), ValueKind::Seq | ValueKind::Iterable | ValueKind::Map) => Ok(items
                .map(|each| merge_maps([context.clone(), minijinja::context! { item => item(each) }]))
                .collect()),
            _ => Err(wrong("`for_each` takes a list or a mapping".to_owned().into())),
        }
    }

    pub fn render_fields(&self, templates: &Templates, context: &Value) -> Result<Rendered, Misrender> {
        let default = |field: &Field| if let Presence::Default(text) = field.presence { text } else { "" };
        let variables =
            self.kind.fields.iter().rev().map(|field| (field.variable, default(field).to_owned())).collect();
        let mut rendered = Rendered { variables, ..Rendered::default() };
        for (field, dynamic) in &self.fields {
            let wrong = |fault| Misrender { line: dynamic.line, fault };
            let value = dynamic.evaluate(templates, context).map_err(wrong)?;
            match field.form.check(&value).map_err(|wanted| wrong(must_be(field, &wanted).into()))? {
                Checked::Text(text) => {
                    rendered.variables.insert(field.variable, text);
                    rendered.given.push(field.variable);
                }
                Checked::Arguments(words) => rendered.arguments = words,
                Checked::Environment(entries) => rendered.environment = entries,
            }
        }
        Ok(rendered)
    }
}

pub fn must_be(field: &Field, wanted: &str) -> String {
    format!("`{}` must be {wanted}", field.key)
}

/// `host` for `host.name`, but `changed.config` whole, since each is known at its own time.
pub fn input_of(path: &str) -> &str {
    let parts = if path.starts_with("changed.") { 2 } else { 1 };
    path.match_indices('.').nth(parts - 1).map_or(path, |(end, _)| &path[..end])
}
