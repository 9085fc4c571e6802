//! The two pieces of Python that Ansible's INI files lean on: `shlex.split` and `ast.literal_eval`.

use std::str::Chars;

use indexmap::IndexMap;

use crate::inventory::yaml::{At, Loose};

const DEEPEST: usize = 32;

/// The words of `line`, unless a quote is left open. Unlike in a shell, a comment may start inside a word.
pub fn split(line: &str, has_comments: bool) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        let escaped = match (quote, character) {
            (None, '\\') => Some(characters.next()?),
            (Some('"'), '\\') => characters.next_if(|next| matches!(next, '"' | '\\')),
            _ => None,
        };
        match (quote, character) {
            (None, '#') if has_comments => break,
            (None, ' ' | '\t' | '\r' | '\n') => words.extend(word.take()),
            (None, '\'' | '"') => {
                quote = Some(character);
                word.get_or_insert_default();
            }
            (Some(open), _) if open == character => quote = None,
            _ => word.get_or_insert_default().push(escaped.unwrap_or(character)),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}

/// The literal that `text` spells, or else the text itself.
pub fn value(text: &str) -> Loose {
    let mut reader = Reader(text);
    let literal = reader.tuple(0).filter(|_| reader.0.trim().is_empty() || reader.eat('#'));
    literal.unwrap_or_else(|| Loose::Scalar { text: text.to_owned(), plain: false })
}

/// What is still to be read.
struct Reader<'a>(&'a str);

impl Reader<'_> {
    fn eat(&mut self, wanted: char) -> bool {
        self.0.trim_start().strip_prefix(wanted).map(|rest| self.0 = rest).is_some()
    }

    fn is_at_close(&self) -> bool {
        self.0.trim_start().chars().next().is_none_or(|next| ")]}#".contains(next))
    }

    /// One value, or a list if there is a comma.
    fn tuple(&mut self, depth: usize) -> Option<Loose> {
        let first = self.literal(depth)?;
        if self.eat(',') { Some(Loose::List([vec![first], self.items(depth)?].concat())) } else { Some(first) }
    }

    fn items(&mut self, depth: usize) -> Option<Vec<Loose>> {
        self.separated(|reader| reader.literal(depth))
    }

    fn separated<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.is_at_close() {
            items.push(item(self)?);
            if !self.eat(',') {
                break;
            }
        }
        Some(items)
    }

    fn literal(&mut self, depth: usize) -> Option<Loose> {
        if depth > DEEPEST {
            None
        } else if self.eat('[') {
            self.items(depth + 1).filter(|_| self.eat(']')).map(Loose::List)
        } else if self.eat('(') {
            if self.is_at_close() { Some(Loose::List(Vec::new())) } else { self.tuple(depth + 1) }
                .filter(|_| self.eat(')'))
        } else if self.eat('{') {
            let entries = self.separated(|reader| {
                let key = reader.literal(depth + 1).filter(|_| reader.eat(':'))?;
                Some((At { line: 0, value: key.text()?.to_owned() }, reader.literal(depth + 1)?))
            });
            entries.filter(|_| self.eat('}')).map(|entries| Loose::Mapping(IndexMap::from_iter(entries)))
        } else if let Some(quote) = ['\'', '"'].into_iter().find(|quote| self.eat(*quote)) {
            self.string(quote).map(|text| Loose::Scalar { text, plain: false })
        } else {
            self.word()
        }
    }

    fn string(&mut self, quote: char) -> Option<String> {
        let mut text = String::new();
        let mut characters = self.0.chars();
        loop {
            match characters.next()? {
                close if close == quote => break,
                '\\' => text += &unescaped(&mut characters)?,
                other => text.push(other),
            }
        }
        self.0 = characters.as_str();
        Some(text)
    }

    /// A constant or a number. A number keeps its spelling, so that the version 1.30 does not become 1.3.
    fn word(&mut self) -> Option<Loose> {
        let text = self.0.trim_start();
        let end = text.find(|next: char| !next.is_ascii_alphanumeric() && !"+-.".contains(next));
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.0 = rest;
        let is_scalar = matches!(word, "True" | "False") || word.parse::<serde_json::Number>().is_ok();
        let scalar = is_scalar.then(|| Loose::Scalar { text: word.to_lowercase(), plain: true });
        scalar.or((word == "None").then_some(Loose::Nothing))
    }
}

/// What the `characters` after a backslash stand for.
fn unescaped(characters: &mut Chars) -> Option<String> {
    let character = match characters.next()? {
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        itself @ ('\\' | '\'' | '"') => itself,
        size @ ('x' | 'u') => {
            let digits: String = characters.take(if size == 'x' { 2 } else { 4 }).collect();
            char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?
        }
        other => return Some(format!("\\{other}")),
    };
    Some(character.to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_no_literal_stays_text() {
        for text in ["true", "yes", "0644", "192.0.2.1", "a # b", "[a, b]", "{{ a }}", "'open", "", "1 2"] {
            assert_eq!(value(text).json(), json!(text));
        }
    }

    #[test]
    fn literals_nest() {
        assert_eq!(value(r#"{'a': [1, -2.5, None], "b": (True,)}"#).json(), json!({"a": [1, -2.5, null], "b": [true]}));
        assert_eq!(value(r"'it\'s\x21\d' # comment").json(), json!(r"it's!\d"));
        assert_eq!(value("80,443").json(), json!([80, 443]));
    }

    #[test]
    fn words_split_as_in_python() {
        assert_eq!(split(r#"a="b \"c\" \$" '' d\ e#f"#, true).unwrap(), [r#"a=b "c" \$"#, "", "d e"]);
        assert_eq!(split("a 'b", true), None);
    }
}
