//! Ranges in names and addresses: `w[08:11]`, `192.0.2.[21:23]`.

use std::str::FromStr;

use super::yaml::{At, Mistake};

const LONGEST: u32 = 5_000;

/// Each value that `text` stands for: itself, if it has no range.
pub fn expand<T: FromStr<Err = String>>(text: &At<String>) -> Result<Vec<T>, Mistake> {
    let parse = |item: &str| item.parse().map_err(|message| text.mistake(message));
    let Some((before, rest)) = text.trim().split_once('[') else { return Ok(vec![parse(text.trim())?]) };
    let malformed = || {
        text.mistake(format!("`{}` has a malformed range", text.value))
            .hint("write one range of numbers, as in `w[1:3]`")
    };
    let (range, after) = rest.split_once(']').filter(|(_, after)| !after.contains('[')).ok_or_else(malformed)?;
    let (first_text, last_text) = range.split_once(':').ok_or_else(malformed)?;
    let (first, last): (u32, u32) = first_text.parse().ok().zip(last_text.parse().ok()).ok_or_else(malformed)?;
    if first > last {
        return Err(text
            .mistake(format!("the range [{range}] runs backwards"))
            .hint(format!("write [{last_text}:{first_text}]")));
    }
    if last - first >= LONGEST {
        return Err(text.mistake(format!("the range [{range}] has more than {LONGEST} hosts")));
    }
    let width = if first_text.starts_with('0') { first_text.len() } else { 0 };
    (first..=last).map(|number| parse(&format!("{before}{number:0width$}{after}"))).collect()
}
