//! Parser events to a tree that knows its lines, with aliases and merge keys resolved.

use std::collections::HashMap;
use std::rc::Rc;

use indexmap::IndexMap;
use saphyr_parser::{Event, Parser, ScalarStyle, ScanError, StrInput};

use super::Mistake;

const DEEPEST: usize = 64;
/// The size of a document with every alias written out, counting each value as 16 bytes or more.
const LARGEST_EXPANDED: usize = 16 << 20;
const MOST_VALUES: usize = 250_000;

#[derive(Debug, Clone)]
pub struct Node {
    pub line: usize,
    pub value: Rc<Value>,
    size: usize,
    depth: usize,
}

#[derive(Debug)]
pub enum Value {
    /// `plain` means unquoted, so that it may stand for a number, a boolean or nothing.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Node>),
    Mapping(Vec<(Node, Node)>),
}

impl Node {
    fn new(line: usize, value: Value) -> Result<Self, Mistake> {
        let (own_size, children): (usize, Vec<&Node>) = match &value {
            Value::Scalar { text, .. } => (text.len(), Vec::new()),
            Value::List(items) => (0, items.iter().collect()),
            Value::Mapping(entries) => (0, entries.iter().flat_map(|(key, value)| [key, value]).collect()),
        };
        let size = own_size.max(16) + children.iter().map(|child| child.size).sum::<usize>();
        let depth = 1 + children.iter().map(|child| child.depth).max().unwrap_or(0);
        if depth > DEEPEST {
            return Err(too_deep(line));
        }
        if size > LARGEST_EXPANDED {
            return Err(too_large(line));
        }
        Ok(Self { line, value: Rc::new(value), size, depth })
    }

    pub fn is_empty(&self) -> bool {
        matches!(&*self.value, Value::Scalar { text, plain: true } if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }
}

fn too_deep(line: usize) -> Mistake {
    Mistake::at(line, format!("values are nested more than {DEEPEST} deep"))
}

fn too_large(line: usize) -> Mistake {
    Mistake::at(line, format!("with its aliases written out, this is larger than {} MiB", LARGEST_EXPANDED >> 20))
}

pub fn parse(text: &str) -> Result<Node, Mistake> {
    parse_any(text, false)?.ok_or(Mistake::at(1, "the file is empty"))
}

pub fn parse_any(text: &str, keeps_tags: bool) -> Result<Option<Node>, Mistake> {
    let events = Parser::new_from_str(text);
    let mut reader = Reader { text, events, keeps_tags, anchors: HashMap::new(), merged_size: 0, values: 0 };
    let mut root: Option<Node> = None;
    while let Some((event, line)) = reader.next()? {
        if matches!(event, Event::Scalar(..) | Event::SequenceStart(..) | Event::MappingStart(..)) {
            let document = reader.node(event, line, 0)?;
            if !document.is_empty() && root.replace(document).is_some() {
                return Err(Mistake::at(line, "a second YAML document starts here").hint("remove the `---` above it"));
            }
        }
    }
    Ok(root)
}

struct Reader<'a> {
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    keeps_tags: bool,
    anchors: HashMap<usize, Node>,
    /// Merging copies entries, so it is limited as it happens.
    merged_size: usize,
    values: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<Option<(Event<'a>, usize)>, Mistake> {
        let next = self.events.next().transpose().map_err(|error| self.syntax_mistake(&error))?;
        Ok(next.map(|(event, span)| (event, span.start.line())))
    }

    fn syntax_mistake(&self, error: &ScanError) -> Mistake {
        let line = error.marker().line();
        // The scanner reads ahead through brackets, and so can meet its own limit before we meet ours.
        if error.info().contains("recursion limit") {
            return too_deep(line);
        }
        let source = self.text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        let hint = if source.trim_start_matches(' ').starts_with('\t') {
            "indent with spaces, not tabs"
        } else if self
            .text
            .lines()
            .take(line)
            .skip(line.saturating_sub(2))
            .any(|near| near.contains(['\u{a0}', '\u{3000}', '：']))
        {
            "a no-break space, or a full-width space or colon, is here or just above: type a plain one in its place"
        } else {
            "check the indentation here and just above, and put quotes around a value that holds `: `, `[` or `{`"
        };
        Mistake::at(line, format!("this is not valid YAML: {}", error.info())).hint(hint)
    }

    fn node(&mut self, event: Event<'a>, line: usize, depth: usize) -> Result<Node, Mistake> {
        if depth > DEEPEST {
            return Err(too_deep(line));
        }
        self.values += 1;
        if self.values > MOST_VALUES {
            return Err(Mistake::at(line, format!("the file holds more than {MOST_VALUES} values")));
        }
        let (value, anchor, tag) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let is_string = tag.as_ref().is_some_and(|tag| tag.suffix == "str");
                (
                    Value::Scalar { text: text.into_owned(), plain: style == ScalarStyle::Plain && !is_string },
                    anchor,
                    tag,
                )
            }
            Event::SequenceStart(anchor, tag) => (Value::List(self.children(depth)?), anchor, tag),
            Event::MappingStart(anchor, tag) => {
                let children = self.children(depth)?;
                (self.mapping(&children)?, anchor, tag)
            }
            Event::Alias(anchor) => {
                return self.anchors.get(&anchor).cloned().ok_or(Mistake::at(line, "this alias refers to itself"));
            }
            _ => return Err(Mistake::at(line, "a value is missing")),
        };
        let mut node = Node::new(line, value)?;
        if let Some(tag) = tag.filter(|tag| !tag.is_yaml_core_schema()) {
            if !self.keeps_tags {
                let mistake = Mistake::at(line, format!("the tag `!{}` has no meaning here", tag.suffix));
                return Err(mistake.hint("put quotes around a value that starts with `!`"));
            }
            let key = Node::new(line, Value::Scalar { text: format!("!{}", tag.suffix), plain: false })?;
            node = Node::new(line, Value::Mapping(vec![(key, node)]))?;
        }
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn children(&mut self, depth: usize) -> Result<Vec<Node>, Mistake> {
        let mut children = Vec::new();
        loop {
            match self.next()? {
                None | Some((Event::SequenceEnd | Event::MappingEnd, _)) => return Ok(children),
                Some((event, line)) => children.push(self.node(event, line, depth + 1)?),
            }
        }
    }

    fn mapping(&mut self, keys_and_values: &[Node]) -> Result<Value, Mistake> {
        let mut entries: IndexMap<&str, (Node, Node)> = IndexMap::new();
        let mut merged = Vec::new();
        for [key, value] in keys_and_values.as_chunks().0 {
            let text = key_text(key)?;
            // The parser places an absent value at the next token, often lines below.
            let value = if value.is_empty() { Node { line: key.line, ..value.clone() } } else { value.clone() };
            if let Some((first, _)) = entries.insert(text, (key.clone(), value)) {
                let message = format!("`{text}` appears twice, here and on line {}", first.line);
                return Err(Mistake::at(key.line, message).hint("keep one, or rename the other"));
            }
        }
        let sources = entries.shift_remove("<<").map(|(_, sources)| sources);
        match sources.as_ref().map(|sources| (sources, &*sources.value)) {
            Some((_, Value::List(several))) => merged.extend(several),
            Some((one, _)) => merged.push(one),
            None => {}
        }
        for source in merged {
            let Value::Mapping(inherited) = &*source.value else {
                return Err(Mistake::at(source.line, "`<<` takes a mapping, or a list of mappings"));
            };
            self.merged_size += source.size;
            if self.merged_size > LARGEST_EXPANDED {
                return Err(too_large(source.line));
            }
            for entry in inherited {
                entries.entry(key_text(&entry.0)?).or_insert_with(|| entry.clone());
            }
        }
        Ok(Value::Mapping(entries.into_values().collect()))
    }
}

fn key_text(key: &Node) -> Result<&str, Mistake> {
    match &*key.value {
        Value::Scalar { text, .. } => Ok(text),
        _ => Err(Mistake::at(key.line, "a key must be text").hint("put quotes around a value that starts with `{{`")),
    }
}
