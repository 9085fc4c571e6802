//! Templates and expressions, strict about what is undefined and bounded in the work they do.

use std::collections::BTreeSet;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value};

use super::filters;

/// A fraction of a second of work.
const FUEL: u64 = 1_000_000;

/// The compiled templates of one role.
pub struct Templates(Environment<'static>);

/// Text with `{{ }}` in it, or an expression, compiled.
#[derive(Debug, Clone)]
pub struct Template {
    source: String,
    /// What it names, with the attributes that it asks for: `host.name`.
    pub variables: BTreeSet<String>,
}

#[derive(Debug, Clone)]
pub struct Expression(pub Template);

/// Why a template could not be compiled or rendered.
#[derive(Debug)]
pub struct Fault {
    pub message: String,
    /// Whether it would fail with any values at all.
    pub is_certain: bool,
}

impl Templates {
    pub fn new() -> Self {
        let mut environment = Environment::new();
        let syntax = SyntaxConfig::builder().keep_trailing_newline(true).trim_blocks(true).lstrip_blocks(true).build();
        environment.set_syntax(syntax.expect("the delimiters are the default ones"));
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_fuel(Some(FUEL));
        // Debug mode is what says where a fault is; `Fault` keeps its dump of values out.
        environment.set_debug(true);
        environment.remove_global("debug");
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.set_formatter(|out, state, value| match value.kind() {
            ValueKind::Bool => Ok(write!(out, "{}", value.is_true())?),
            ValueKind::None => Err(Error::new(ErrorKind::UndefinedError, "this value is empty")),
            _ => minijinja::escape_formatter(out, state, value),
        });
        filters::add_to(&mut environment);
        Self(environment)
    }

    /// Functions such as `range`.
    pub fn globals(&self) -> impl Iterator<Item = &str> {
        self.0.globals().map(|(name, _)| name)
    }

    pub fn template(&mut self, source: &str) -> Result<Template, Fault> {
        self.0.add_template_owned(source.to_owned(), source.to_owned())?;
        let variables = self.0.get_template(source)?.undeclared_variables(true).into_iter().collect();
        Ok(Template { source: source.to_owned(), variables })
    }

    pub fn expression(&self, source: &str) -> Result<Expression, Fault> {
        let variables = self.0.compile_expression(source)?.undeclared_variables(true).into_iter().collect();
        Ok(Expression(Template { source: source.to_owned(), variables }))
    }

    pub fn render(&self, template: &Template, context: &Value) -> Result<String, Fault> {
        Ok(self.0.get_template(&template.source)?.render(context.clone())?)
    }

    pub fn evaluate(&self, Expression(expression): &Expression, context: &Value) -> Result<Value, Fault> {
        match self.0.compile_expression(&expression.source)?.eval(context.clone())? {
            value if value.is_undefined() => Err(format!("`{}` is undefined", expression.source.trim()).into()),
            value => Ok(value),
        }
    }
}

/// What is between the braces, if `text` is one `{{ }}` and nothing else.
pub fn lone_expression(text: &str) -> Option<&str> {
    text.trim().strip_prefix("{{")?.strip_suffix("}}").filter(|inner| !inner.contains("{{") && !inner.contains("{%"))
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let culprit = error.template_source().zip(error.range()).and_then(|(source, range)| source.get(range));
        let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
        let place = culprit.map(|culprit| format!(", at `{culprit:.80}`")).unwrap_or_default();
        let is_long = error.template_source().is_some_and(|source| source.trim_end().contains('\n'));
        let line =
            error.line().filter(|_| is_long).map(|line| format!(" on line {line} of the template")).unwrap_or_default();
        use ErrorKind::{OutOfFuel, TemplateNotFound, TooManyArguments, UnknownFilter, UnknownFunction, UnknownTest};
        let is_certain = matches!(
            error.kind(),
            UnknownFilter | UnknownTest | UnknownFunction | TooManyArguments | TemplateNotFound | OutOfFuel
        );
        let kind = if error.kind() == OutOfFuel {
            "the template does too much work".to_owned()
        } else {
            error.kind().to_string()
        };
        Self { message: format!("{kind}{detail}{place}{line}"), is_certain }
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self { message, is_certain: false }
    }
}
