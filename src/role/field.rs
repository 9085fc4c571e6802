//! The fields of a step: what each form accepts, and how it reaches the shell.

use minijinja::Value;
use minijinja::value::ValueKind;

use crate::inventory::yaml::boolean;
use crate::model::AbsolutePath;

#[derive(Debug, Clone, Copy)]
pub struct Field {
    pub key: &'static str,
    /// The shell variable that it sets. Fields that share one are alternatives.
    pub variable: &'static str,
    pub form: Form,
    pub presence: Presence,
    /// Whether it reaches programs only by environment, pipe or private file.
    pub may_be_secret: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Presence {
    Required,
    /// Required, unless the step has `state: absent`.
    RequiredIfPresent,
    Default(&'static str),
}

impl Field {
    pub const fn required(key: &'static str, form: Form) -> Self {
        Self { key, variable: key, form, presence: Presence::Required, may_be_secret: false }
    }

    pub const fn required_if_present(key: &'static str, form: Form) -> Self {
        Self { presence: Presence::RequiredIfPresent, ..Self::required(key, form) }
    }

    pub const fn optional(key: &'static str, form: Form) -> Self {
        Self::or(key, form, "")
    }

    pub const fn or(key: &'static str, form: Form, default: &'static str) -> Self {
        Self { presence: Presence::Default(default), ..Self::required(key, form) }
    }

    pub const fn setting(self, variable: &'static str) -> Self {
        Self { variable, ..self }
    }

    pub const fn or_secret(self) -> Self {
        Self { may_be_secret: true, ..self }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    Text,
    /// Text without a line break.
    Line,
    /// The name of a unit, user or the like: no space, slash or leading dash.
    Word,
    /// A name with slashes in it, such as a chart's, or mount options.
    Phrase,
    Path,
    /// A path on the user's machine, inside the inventory's folder.
    LocalPath,
    Url,
    /// A SHA-256 digest, or the URL of a list of them.
    Checksum,
    Mode,
    Number,
    Bool,
    Choice(&'static [&'static str]),
    /// A list of words. Items may hold several, or none.
    Words,
    /// A list of single lines.
    Lines,
    /// A program and its arguments.
    Arguments,
    /// A mapping of environment variables.
    Environment,
    /// Any mapping, passed on as JSON.
    Data,
    /// The name of a template variable. Never rendered.
    Identifier,
    /// Shell, which is never rendered.
    Shell,
    /// A file of shell in the role's `files/`.
    ShellFile,
    /// A file in the role's `templates/`, rendered.
    TemplateFile,
    /// A file in the role's `files/`, byte for byte.
    SourceFile,
}

/// A field's value, checked.
pub enum Checked {
    Text(String),
    Arguments(Vec<String>),
    Environment(Vec<(String, String)>),
}

impl Form {
    pub fn is_collection(self) -> bool {
        matches!(self, Self::Words | Self::Lines | Self::Arguments | Self::Environment | Self::Data)
    }

    /// `value` in the form that the shell expects, or what it should have been.
    pub fn check(self, value: &Value) -> Result<Checked, String> {
        let is_list = matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable);
        let items = || if is_list { value.try_iter().into_iter().flatten().collect() } else { vec![value.clone()] };
        let texts =
            |form: Self| items().iter().map(|item| form.check_text(&scalar(item)?)).collect::<Result<Vec<_>, _>>();
        match self {
            Self::Words => {
                let words = texts(Self::Text)?.join(" ");
                Ok(Checked::Text(
                    words
                        .split_whitespace()
                        .map(|word| self.check_text(word))
                        .collect::<Result<Vec<_>, _>>()?
                        .join(" "),
                ))
            }
            Self::Lines => Ok(Checked::Text(texts(Self::Line)?.join("\n"))),
            Self::Arguments => match texts(Self::Text)? {
                words if is_list && words.first().is_some_and(|program| !program.is_empty()) => {
                    Ok(Checked::Arguments(words))
                }
                _ => Err("a list that starts with a program".to_owned()),
            },
            Self::Environment | Self::Data if value.kind() != ValueKind::Map => Err("a mapping".to_owned()),
            Self::Environment => {
                let entry = |name: Value| {
                    Ok((
                        Self::Identifier.check_text(&scalar(&name)?)?,
                        Self::Text.check_text(&scalar(&value.get_item(&name).unwrap_or_default())?)?,
                    ))
                };
                value.try_iter().into_iter().flatten().map(entry).collect::<Result<_, _>>().map(Checked::Environment)
            }
            Self::Data => {
                serde_json::to_string(value).map(Checked::Text).map_err(|_| "a mapping with text for keys".to_owned())
            }
            _ => self.check_text(&scalar(value)?).map(Checked::Text),
        }
    }

    pub fn check_text(self, text: &str) -> Result<String, String> {
        let is_plain = |extra: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
        };
        let is_url =
            || ["http://", "https://"].iter().any(|scheme| text.starts_with(scheme)) && is_plain("-._~:/?&=%+$,");
        let (is_valid, wanted) = match self {
            _ if text.contains('\0') => (false, "text without a NUL character"),
            Self::Line => (!text.contains(['\n', '\r']), "a single line"),
            Self::Word => (is_plain("-_.@:+"), "a name made of letters, digits and - _ . @ : +"),
            Self::Phrase => (is_plain("-_.@:+/=,"), "made of letters, digits and - _ . @ : + / = ,"),
            Self::Words => (is_plain("-_.:+~="), "names made of letters, digits and - _ . : + ~ ="),
            Self::Identifier => (is_identifier(text), "made of names with only letters, digits and _"),
            Self::Url => (is_url(), "an http:// or https:// URL, without a user name or password"),
            Self::Mode => {
                ((3..=4).contains(&text.len()) && text.chars().all(|c| c.is_digit(8)), "an octal mode, such as 0644")
            }
            Self::Number => (text.parse::<u32>().is_ok_and(|number| number.to_string() == text), "a whole number"),
            Self::LocalPath => {
                let stays_inside =
                    text.split('/').all(|part| !matches!(part, "" | "..")) && !text.contains(char::is_control);
                (stays_inside, "a relative path without `..`")
            }
            Self::Path => {
                let path = text.parse::<AbsolutePath>().ok().filter(|path| path.as_str() != "/");
                return path
                    .map(|path| path.to_string())
                    .ok_or("an absolute path, without `..` or control characters".to_owned());
            }
            Self::Checksum if !is_url() => {
                let digest = Some(text.trim_start_matches("sha256:").to_lowercase())
                    .filter(|digest| hex::decode(digest).is_ok_and(|bytes| bytes.len() == 32));
                return digest.ok_or("a SHA-256 digest, or the URL of one".to_owned());
            }
            Self::Bool => return boolean(text).map(|flag| flag.to_string()).ok_or("true or false".to_owned()),
            Self::Choice(choices) => {
                let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text));
                return choice.map(ToString::to_string).ok_or(format!("one of: {}", choices.join(", ")));
            }
            _ => (true, ""),
        };
        if is_valid { Ok(text.to_owned()) } else { Err(wanted.to_owned()) }
    }
}

fn scalar(value: &Value) -> Result<String, String> {
    match value.kind() {
        ValueKind::String | ValueKind::Number => Ok(value.to_string()),
        ValueKind::Bool => Ok(value.is_true().to_string()),
        ValueKind::None => Err("given a value".to_owned()),
        _ => Err("text; put quotes around a value that starts with `{{`".to_owned()),
    }
}

pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
