//! Templates and expressions, strict about what is undefined and bounded in the work they do.

use std::collections::BTreeSet;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value};

use crate::host::containerd;
use crate::ssh::quote;

/// About a tenth of a second of work.
const FUEL: u64 = 2_000_000;

/// The compiled templates of one role.
pub struct Templates(Environment<'static>);

/// Text that may hold `{{ }}`, compiled.
#[derive(Debug, Clone)]
pub struct Template {
    source: String,
    pub variables: BTreeSet<String>,
}

/// What `when` and `for_each` take.
#[derive(Debug, Clone)]
pub struct Expression {
    source: String,
    pub variables: BTreeSet<String>,
}

impl Templates {
    pub fn new() -> Self {
        let mut environment = Environment::new();
        let syntax = SyntaxConfig::builder().keep_trailing_newline(true).trim_blocks(true).lstrip_blocks(true).build();
        environment.set_syntax(syntax.expect("the delimiters are the default ones"));
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_fuel(Some(FUEL));
        // Debug mode is what names an undefined variable; `describe` keeps its dump of values out.
        environment.set_debug(true);
        environment.remove_global("debug");
        environment.set_formatter(|out, state, value| match value.kind() {
            ValueKind::Bool => Ok(write!(out, "{}", value.is_true())?),
            ValueKind::None => Err(Error::new(ErrorKind::UndefinedError, "this value is empty")),
            _ => minijinja::escape_formatter(out, state, value),
        });
        environment.add_filter("quote", |value: Value| quote(&value.to_string()));
        environment.add_filter("containerd_config", containerd_config);
        Self(environment)
    }

    pub fn template(&mut self, source: &str) -> Result<Template, String> {
        self.0.add_template_owned(source.to_owned(), source.to_owned()).map_err(describe)?;
        let variables = self.0.get_template(source).map_err(describe)?.undeclared_variables(false);
        Ok(Template { source: source.to_owned(), variables: variables.into_iter().collect() })
    }

    /// Braces around the whole expression are allowed, as Ansible users write them.
    pub fn expression(&self, source: &str) -> Result<Expression, String> {
        let source = source.trim();
        let source = source.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}")).unwrap_or(source).to_owned();
        let variables = self.0.compile_expression(&source).map_err(describe)?.undeclared_variables(false);
        Ok(Expression { variables: variables.into_iter().collect(), source })
    }

    pub fn render(&self, template: &Template, context: &Value) -> Result<String, String> {
        self.0.get_template(&template.source).and_then(|compiled| compiled.render(context.clone())).map_err(describe)
    }

    pub fn evaluate(&self, expression: &Expression, context: &Value) -> Result<Value, String> {
        let value = self.0.compile_expression(&expression.source).and_then(|compiled| compiled.eval(context.clone()));
        match value.map_err(describe)? {
            value if value.is_undefined() => Err(format!("`{}` is undefined", expression.source.trim())),
            value => Ok(value),
        }
    }
}

fn describe(error: Error) -> String {
    let culprit = error.template_source().zip(error.range()).and_then(|(source, range)| source.get(range));
    let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    let place = culprit.map(|culprit| format!(", at `{culprit}`")).unwrap_or_default();
    let is_long = error.template_source().is_some_and(|source| source.trim_end().contains('\n'));
    let line =
        error.line().filter(|_| is_long).map(|line| format!(" on line {line} of the template")).unwrap_or_default();
    format!("{}{detail}{place}{line}", error.kind())
}

fn containerd_config(existing: &str, version_output: &str, wanted: Value) -> Result<String, Error> {
    let invalid = |message: String| Error::new(ErrorKind::InvalidOperation, message);
    let version = containerd::version(version_output).ok_or_else(|| invalid("containerd reports no version".into()))?;
    let wanted =
        serde_json::to_value(wanted).and_then(serde_json::from_value).map_err(|error| invalid(error.to_string()))?;
    containerd::configure(existing, version, &wanted).map_err(invalid)
}
