//! The filters that Ansible users reach for first, and the few that our own roles need.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::{IpAdd, IpNet, IpSub};
use minijinja::value::{Kwargs, Serde, ValueKind};
use minijinja::{Environment, Error, ErrorKind, Value};
use regex::{Regex, RegexBuilder};

use crate::host::containerd;
use crate::inventory::yaml::{self, Document};
use crate::model;
use crate::ssh::quote;

const LARGEST_RESULT: usize = 16 << 20;

type Result<T> = std::result::Result<T, Error>;

pub fn add_to(environment: &mut Environment) {
    environment.add_filter("to_json", |value: Value| Ok(json(&value)?.to_string()));
    environment.add_filter("to_nice_json", |value: Value| Ok(format!("{:#}", json(&value)?)));
    environment.add_filter("to_yaml", to_yaml);
    environment.add_filter("to_nice_yaml", to_yaml);
    environment.add_filter("from_json", |text: &str| {
        serde_json::from_str(text).map(from_data).map_err(|_| invalid("this is not JSON"))
    });
    environment.add_filter("from_yaml", |text: &str| {
        Document::new("", text).read().map(from_data).map_err(|_| invalid("this is not YAML"))
    });
    environment.add_filter("b64encode", |text: &str| BASE64_STANDARD.encode(text));
    environment.add_filter("b64decode", b64decode);
    environment.add_filter("sha256", |text: &str| model::digest(text));
    environment.add_filter("bool", |value: Value| {
        value.as_str().map_or(value.is_true(), |text| yaml::boolean(text) == Some(true) || text == "1")
    });
    environment.add_filter("ternary", |test: Value, yes: Value, no: Value| if test.is_true() { yes } else { no });
    environment.add_filter("combine", |base: Value, over: Value| minijinja::value::merge_maps([base, over]));
    environment.add_filter("basename", |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned());
    environment.add_filter("dirname", |path: &str| {
        path.rsplit_once('/').map_or("", |(folder, _)| if folder.is_empty() { "/" } else { folder }).to_owned()
    });
    environment.add_filter("quote", |value: Value| quote(&value.to_string()));
    environment.add_filter("regex_replace", regex_replace);
    environment.add_filter("regex_search", regex_search);
    environment.add_filter("ipaddr", ipaddr);
    environment.add_filter("ipmath", |address: &str, offset: i64| Ok(add(range(address)?.addr(), offset)?.to_string()));
    environment.add_filter("nthhost", nthhost);
    environment.add_filter("containerd_config", containerd_config);
}

pub fn from_data(data: serde_json::Value) -> Value {
    Serde(data).into()
}

fn invalid(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

fn json(value: &Value) -> Result<serde_json::Value> {
    if value.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    // Lists that hold each other twice are small only until they are written out.
    let (mut pending, mut size) = (vec![value.clone()], 0);
    while let Some(next) = pending.pop() {
        size += size_of::<serde_json::Value>() + next.as_str().map_or(0, str::len);
        if size > LARGEST_RESULT {
            return Err(invalid("the result would be too large"));
        }
        match next.kind() {
            ValueKind::Map => {
                pending.extend(next.try_iter()?.flat_map(|key| [next.get_item(&key).unwrap_or_default(), key]))
            }
            ValueKind::Seq | ValueKind::Iterable => pending.extend(next.try_iter()?),
            _ => {}
        }
    }
    serde_json::to_value(value).map_err(invalid)
}

fn to_yaml(value: Value) -> Result<String> {
    yaml::write(&json(&value)?).map_err(invalid)
}

fn b64decode(text: &str) -> Result<String> {
    let bytes = BASE64_STANDARD
        .decode(text.split_whitespace().collect::<String>())
        .map_err(|_| invalid("this is not base64"))?;
    String::from_utf8(bytes).map_err(|_| invalid("this does not decode to text"))
}

fn compile(pattern: &str, options: &Kwargs) -> Result<Regex> {
    let flag = |name| options.get::<Option<bool>>(name).map(Option::unwrap_or_default);
    let regex = RegexBuilder::new(pattern).case_insensitive(flag("ignorecase")?).multi_line(flag("multiline")?).build();
    options.assert_all_used()?;
    regex.map_err(invalid)
}

/// The replacement is in Python's dialect, as Ansible's is: `\1` and `\g<name>`, with `$` as itself.
fn regex_replace(text: &str, pattern: &str, replacement: Option<&str>, options: Kwargs) -> Result<String> {
    let reference = Regex::new(r"\\(?:(\d+)|g<(\w+)>|(\\))|(\$)").expect("this is a regular expression");
    let ours = reference.replace_all(replacement.unwrap_or_default(), |found: &regex::Captures| {
        match found.get(1).or(found.get(2)) {
            Some(group) => format!("${{{}}}", group.as_str()),
            None if found.get(3).is_some() => "\\".to_owned(),
            None => "$$".to_owned(),
        }
    });
    // In a template's quotes, a single backslash and a digit are a control character.
    if ours.contains(|c: char| ('\u{1}'..='\u{7}').contains(&c)) {
        return Err(invalid(r"double the backslash of a group, as in '\\1'"));
    }
    let pattern = compile(pattern, &options)?;
    // Each group may stand for the whole match.
    let groups = ours.matches("${").count();
    if pattern.find_iter(text).count().saturating_mul(ours.len()).saturating_add(groups.saturating_mul(text.len()))
        > LARGEST_RESULT
    {
        return Err(invalid("the result would be too large"));
    }
    Ok(pattern.replace_all(text, &*ours).into_owned())
}

fn regex_search(text: &str, pattern: &str, options: Kwargs) -> Result<Option<String>> {
    Ok(compile(pattern, &options)?.find(text).map(|found| found.as_str().to_owned()))
}

/// An address alone is a range of one.
fn range(text: &str) -> Result<IpNet> {
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| invalid("this is not an address or a range"))
}

fn add(address: IpAddr, offset: i64) -> Result<IpAddr> {
    match address {
        IpAddr::V4(address) => u32::try_from(i64::from(address.to_bits()).saturating_add(offset))
            .map(|bits| IpAddr::V4(bits.into()))
            .map_err(|_| invalid("this leaves the IPv4 addresses")),
        IpAddr::V6(address) if offset < 0 => Ok(address.saturating_sub(u128::from(offset.unsigned_abs())).into()),
        IpAddr::V6(address) => Ok(address.saturating_add(u128::from(offset.unsigned_abs())).into()),
    }
}

/// Counts from the range's first address, or from its last if `number` is negative.
fn nthhost(text: &str, number: i64) -> Result<String> {
    let range = range(text)?;
    let address = if number < 0 { add(range.broadcast(), number + 1) } else { add(range.network(), number) }?;
    if range.contains(&address) {
        Ok(address.to_string())
    } else {
        Err(invalid(format!("{range} has no address number {number}")))
    }
}

fn ipaddr(text: &str, part: &str) -> Result<Value> {
    let range = range(text)?;
    Ok(match part {
        "address" => range.addr().to_string().into(),
        "network" => range.network().to_string().into(),
        "netmask" => range.netmask().to_string().into(),
        "broadcast" => range.broadcast().to_string().into(),
        "subnet" => range.trunc().to_string().into(),
        "prefix" => range.prefix_len().into(),
        _ => return Err(invalid("`ipaddr` takes address, network, netmask, broadcast, subnet or prefix")),
    })
}

fn containerd_config(existing: &str, version_output: &str, wanted: Value) -> Result<String> {
    let version = containerd::version(version_output).ok_or_else(|| invalid("containerd reports no version"))?;
    containerd::configure(existing, version, &serde_json::from_value(json(&wanted)?).map_err(invalid)?).map_err(invalid)
}

#[cfg(test)]
mod tests {
    use crate::role::templates::Templates;

    fn render(source: &str) -> Result<String, String> {
        let mut templates = Templates::new();
        let template = templates.template(source).unwrap();
        templates.render(&template, &minijinja::context! {}).map_err(|fault| fault.message)
    }

    #[test]
    fn filters_give_what_ansibles_give() {
        for (expression, expected) in [
            ("{'b': [1, true], 'a': '<é>'} | to_json", r#"{"b":[1,true],"a":"<é>"}"#),
            ("{'a': ['no', 1]} | to_yaml", "a:\n- \"no\"\n- 1\n"),
            ("('a: [1, no]' | from_yaml).a[1]", "false"),
            ("'päss' | b64encode", "cMOkc3M="),
            ("'cMOkc3M=' | b64decode", "päss"),
            (r"'v1.30' | regex_replace('^v(\\d+)\\.(?P<minor>\\d+)', '\\g<minor>x$\\1')", "30x$1"),
            ("'a-B' | regex_replace('b', ignorecase=true)", "a-"),
            ("missing | default('spare')", "spare"),
            ("'10.96.0.0/12' | nthhost(10)", "10.96.0.10"),
            ("'192.0.2.0/24' | nthhost(-2)", "192.0.2.254"),
            ("'192.0.2.255' | ipmath(2)", "192.0.3.1"),
            ("'192.0.2.7/26' | ipaddr('netmask')", "255.255.255.192"),
            ("'a,b'.split(',') | last", "b"),
            ("{'a': 1, 'b': 1} | combine({'b': 2}) | dictsort | to_json", r#"[["a",1],["b",2]]"#),
        ] {
            assert_eq!(render(&format!("{{{{ {expression} }}}}")).as_deref(), Ok(expected), "{expression}");
        }
    }

    #[test]
    fn nothing_wrong_is_printed_quietly() {
        for expression in
            ["missing", "missing | to_json", "none", "'192.0.2.0/30' | nthhost(4)", r"'a' | regex_replace('(a)', '\1')"]
        {
            assert!(render(&format!("{{{{ {expression} }}}}")).is_err(), "{expression}");
        }
    }
}
