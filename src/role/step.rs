//! One step: from YAML to compiled templates, and from those to checked values for a host.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use minijinja::Value;

use super::field::{Field, Several, Type, Written, is_identifier};
use super::kinds::{KINDS, Kind};
use super::templates::{Expression, Template, Templates};
use crate::inventory::yaml::{At, Document, Mistake, OrText};
use crate::report::Result;

/// A step as written: one kind with its fields, and any of `MODIFIERS`.
pub type WrittenStep = IndexMap<At<String>, Written<Written<String>>>;

const MODIFIERS: [&str; 5] = ["name", "when", "for_each", "restart", "reload"];

pub struct Step {
    pub kind: &'static Kind,
    name: Option<String>,
    when: Option<At<Expression>>,
    for_each: Option<At<Items>>,
    /// The restarts and reloads that a change makes necessary, as `restart.UNIT` or `reload.UNIT`.
    pub debts: Vec<String>,
    fields: Vec<(Field, At<Compiled>)>,
    /// Every variable that the step's templates name.
    pub variables: BTreeSet<String>,
}

enum Items {
    Listed(Vec<Template>),
    Computed(Expression),
}

enum Compiled {
    Literal(String),
    Template(Template),
    List(Vec<Template>),
    Mapping(Vec<(String, Template)>),
}

/// A step, or one round of its loop, with the values for one host.
pub struct Rendered {
    pub variables: IndexMap<&'static str, String>,
    pub environment: Vec<(String, String)>,
}

type Files<'a> = &'a dyn Fn(&str) -> Result<Document>;

impl Step {
    pub fn compile(written: At<WrittenStep>, templates: &mut Templates, files: Files) -> Result<Self, Mistake> {
        let At { line, value: written } = written;
        let (modifiers, mut actions): (Vec<_>, Vec<_>) =
            written.into_iter().partition(|(key, _)| MODIFIERS.contains(&key.as_str()));
        let kind_names: Vec<_> = KINDS.iter().map(|kind| kind.name).collect();
        if let Some((key, _)) = actions.iter().find(|(key, _)| !kind_names.contains(&key.as_str())) {
            return Err(key
                .mistake(format!("unknown key `{}`", key.value))
                .suggest(key, &[&kind_names[..], &MODIFIERS].concat()));
        }
        let (Some((key, fields)), true) = (actions.pop(), actions.is_empty()) else {
            return Err(Mistake::at(line, "a step does exactly one thing")
                .hint(format!("give each step one of: {}", kind_names.join(", "))));
        };
        let kind = KINDS.iter().find(|kind| kind.name == key.value).expect("the key was checked");
        let mut compiler = Compiler { templates, files, variables: BTreeSet::new() };
        let fields = compiler.fields(kind, key.line, fields)?;
        let mut step = Self {
            kind,
            name: None,
            when: None,
            for_each: None,
            debts: Vec::new(),
            fields,
            variables: BTreeSet::new(),
        };
        for (key, value) in modifiers {
            step.modify(&key, value, &mut compiler)
                .map_err(|message| key.mistake(format!("`{}`: {message}", key.value)))?;
        }
        Ok(Self { variables: compiler.variables, ..step })
    }

    fn modify(
        &mut self,
        key: &At<String>,
        value: Written<Written<String>>,
        compiler: &mut Compiler,
    ) -> Result<(), String> {
        let line = key.line;
        match (key.as_str(), value) {
            ("name", OrText::Text(name)) => self.name = Some(name),
            ("when", OrText::Text(test)) => self.when = Some(At { line, value: compiler.expression(&test)? }),
            ("for_each", OrText::Text(items)) => {
                self.for_each = Some(At { line, value: Items::Computed(compiler.expression(&items)?) })
            }
            ("for_each", OrText::Full(Several::List(items))) => {
                self.for_each = Some(At { line, value: Items::Listed(compiler.list(&items)?) })
            }
            (verb @ ("restart" | "reload"), OrText::Text(unit)) => self.owe(verb, &[unit])?,
            (verb @ ("restart" | "reload"), OrText::Full(Several::List(units))) => self.owe(verb, &units)?,
            _ => return Err("expected text".to_owned()),
        }
        Ok(())
    }

    fn owe(&mut self, verb: &str, units: &[String]) -> Result<(), String> {
        for unit in units {
            self.debts
                .push(format!("{verb}.{}", Type::Word.check(unit).map_err(|wanted| format!("expected {wanted}"))?));
        }
        Ok(())
    }

    /// The variable that this step gives to later ones.
    pub fn captures(&self) -> Option<&str> {
        match self.fields.iter().find(|(field, _)| field.kind == Type::Identifier) {
            Some((_, At { value: Compiled::Literal(name), .. })) => Some(name),
            _ => None,
        }
    }

    /// What progress and errors call this step.
    pub fn title(&self, rendered: Option<&Rendered>) -> String {
        let field = self.kind.fields[0];
        let subject =
            rendered.filter(|_| field.kind != Type::LiteralFile).and_then(|step| step.variables.get(field.variable));
        let described = || format!("{} {}", self.kind.name, subject.map_or("", String::as_str)).trim_end().to_owned();
        self.name.clone().unwrap_or_else(described)
    }

    /// The step for one host: once, once for each item, or not at all.
    pub fn render(&self, templates: &Templates, context: &Value) -> Result<Vec<Rendered>, Mistake> {
        let contexts = match &self.for_each {
            None => vec![context.clone()],
            Some(items) => {
                let with_item = |item| minijinja::value::merge_maps([context.clone(), minijinja::context! { item }]);
                items
                    .values(templates, context)
                    .map_err(|message| items.mistake(message))?
                    .into_iter()
                    .map(with_item)
                    .collect()
            }
        };
        let mut rounds = Vec::new();
        for context in contexts {
            let holds =
                |test: &At<Expression>| templates.evaluate(test, &context).map_err(|message| test.mistake(message));
            if self.when.as_ref().map(holds).transpose()?.is_none_or(|verdict| verdict.is_true()) {
                rounds.push(self.render_fields(templates, &context)?);
            }
        }
        Ok(rounds)
    }

    fn render_fields(&self, templates: &Templates, context: &Value) -> Result<Rendered, Mistake> {
        let defaults =
            self.kind.fields.iter().map(|field| (field.variable, field.default.unwrap_or_default().to_owned()));
        let mut rendered = Rendered { variables: defaults.collect(), environment: Vec::new() };
        for (field, compiled) in &self.fields {
            let render = |template| templates.render(template, context).map_err(|message| compiled.mistake(message));
            let check =
                |text: &str| field.kind.check(text).map_err(|wanted| wrong_value(compiled.line, field, &wanted));
            let value = match &compiled.value {
                Compiled::Literal(text) => text.clone(),
                Compiled::Template(template) => check(&render(template)?)?,
                Compiled::List(items) => {
                    let text = items.iter().map(render).collect::<Result<Vec<_>, _>>()?.join(" ");
                    text.split_whitespace().map(check).collect::<Result<Vec<_>, _>>()?.join(" ")
                }
                Compiled::Mapping(entries) => {
                    for (name, template) in entries {
                        rendered.environment.push((name.clone(), check(&render(template)?)?));
                    }
                    continue;
                }
            };
            rendered.variables.insert(field.variable, value);
        }
        Ok(rendered)
    }
}

impl Items {
    fn values(&self, templates: &Templates, context: &Value) -> Result<Vec<Value>, String> {
        match self {
            Self::Listed(items) => items.iter().map(|item| templates.render(item, context).map(Value::from)).collect(),
            Self::Computed(expression) => match templates.evaluate(expression, context)? {
                text if text.as_str().is_some() => Err("`for_each` takes a list, and this is text".to_owned()),
                list => list.try_iter().map(Iterator::collect).map_err(|_| "`for_each` takes a list".to_owned()),
            },
        }
    }
}

fn wrong_value(line: usize, field: &Field, wanted: &str) -> Mistake {
    Mistake::at(line, format!("`{}` must be {wanted}", field.key))
}

struct Compiler<'a> {
    templates: &'a mut Templates,
    files: Files<'a>,
    variables: BTreeSet<String>,
}

impl Compiler<'_> {
    fn fields(
        &mut self,
        kind: &Kind,
        line: usize,
        written: Written<Written<String>>,
    ) -> Result<Vec<(Field, At<Compiled>)>, Mistake> {
        let first = At { line, value: kind.fields[0].key.to_owned() };
        let written = match written {
            OrText::Full(Several::Mapping(fields)) => fields,
            OrText::Full(Several::List(items)) => [(first, OrText::Full(Several::List(items)))].into(),
            OrText::Text(text) => [(first, OrText::Text(text))].into(),
        };
        let mut fields: Vec<(Field, At<Compiled>)> = Vec::new();
        for (key, value) in written {
            let Some(field) = kind.fields.iter().find(|field| field.key == key.value) else {
                let keys: Vec<_> = kind.fields.iter().map(|field| field.key).collect();
                return Err(key.mistake(format!("`{}` has no field `{}`", kind.name, key.value)).suggest(&key, &keys));
            };
            if let Some((other, _)) = fields.iter().find(|(other, _)| other.variable == field.variable) {
                return Err(key.mistake(format!("`{}` and `{}` cannot both be given", other.key, field.key)));
            }
            let value = self.field(field, value).map_err(|message| key.mistake(message))?;
            fields.push((*field, At { line: key.line, value }));
        }
        match kind
            .fields
            .iter()
            .find(|field| field.default.is_none() && !fields.iter().any(|(given, _)| given.key == field.key))
        {
            Some(missing) => Err(Mistake::at(line, format!("`{}` needs `{}`", kind.name, missing.key))),
            None => Ok(fields),
        }
    }

    fn field(&mut self, field: &Field, written: Written<String>) -> Result<Compiled, String> {
        let wrong = |wanted: String| format!("`{}` must be {wanted}", field.key);
        let file = |folder: &str, name: &str| {
            (self.files)(&format!("{folder}/{name}")).map_err(|problem| problem.message().to_owned())
        };
        Ok(match (field.kind, written) {
            (Type::Words, OrText::Text(item)) => Compiled::List(self.list(&[item])?),
            (Type::Words, OrText::Full(Several::List(items))) => Compiled::List(self.list(&items)?),
            (Type::Environment, OrText::Full(Several::Mapping(entries))) => {
                let entry = |(name, value): (At<String>, String)| match is_identifier(&name) {
                    true => Ok((name.value, self.template(&value)?)),
                    false => Err(format!("`{}` cannot name an environment variable", name.value)),
                };
                Compiled::Mapping(entries.into_iter().map(entry).collect::<Result<_, _>>()?)
            }
            (Type::Environment, _) => return Err(wrong("a mapping".to_owned())),
            (_, OrText::Full(_)) => {
                return Err(wrong("text; put quotes around a value that starts with `{{`".to_owned()));
            }
            (Type::LiteralFile, OrText::Text(name)) => Compiled::Literal(file("files", &name)?.text().to_owned()),
            (Type::TemplateFile, OrText::Text(name)) => {
                let document = file("templates", &name)?;
                Compiled::Template(
                    self.template(document.text()).map_err(|message| format!("{}: {message}", document.name))?,
                )
            }
            (kind, OrText::Text(text)) if matches!(kind, Type::Shell | Type::Identifier) || !text.contains('{') => {
                Compiled::Literal(kind.check(&text).map_err(wrong)?)
            }
            (_, OrText::Text(text)) => Compiled::Template(self.template(&text)?),
        })
    }

    fn list(&mut self, items: &[String]) -> Result<Vec<Template>, String> {
        items.iter().map(|item| self.template(item)).collect()
    }

    fn template(&mut self, source: &str) -> Result<Template, String> {
        self.templates.template(source).inspect(|template| self.variables.extend(template.variables.clone()))
    }

    fn expression(&mut self, source: &str) -> Result<Expression, String> {
        self.templates.expression(source).inspect(|expression| self.variables.extend(expression.variables.clone()))
    }
}
