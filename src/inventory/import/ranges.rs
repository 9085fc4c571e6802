//! Folding hosts that differ only by a running number into one line: `w[1:3]: 192.0.2.[21:23]`.

use crate::inventory::yaml::Loose;

const SHORTEST: usize = 3;
/// As many as an inventory takes in one range.
const LONGEST: usize = 5_000;

#[derive(Clone)]
pub struct Listing {
    pub name: String,
    pub address: String,
    pub settings: Vec<(&'static str, Loose)>,
}

pub fn fold(mut listings: &[Listing]) -> Vec<Listing> {
    let mut folded = Vec::new();
    while let Some(first) = listings.first() {
        let (length, listing) = leading_run(listings).unwrap_or_else(|| (1, first.clone()));
        folded.push(listing);
        listings = &listings[length..];
    }
    folded
}

fn leading_run(listings: &[Listing]) -> Option<(usize, Listing)> {
    let [first, second, ..] = listings else { return None };
    let (names, addresses) = (Series::of(&first.name, &second.name)?, Series::of(&first.address, &second.address)?);
    let follows = |(step, next): &(usize, &Listing)| {
        next.name == names.at(*step) && next.address == addresses.at(*step) && next.settings == first.settings
    };
    let length = listings.iter().enumerate().take(LONGEST).take_while(follows).count();
    let settings = first.settings.clone();
    (length >= SHORTEST)
        .then(|| (length, Listing { name: names.range(length), address: addresses.range(length), settings }))
}

/// Texts with a number that counts up.
struct Series<'a> {
    before: &'a str,
    start: usize,
    width: usize,
    after: &'a str,
}

impl<'a> Series<'a> {
    /// Counts at the number in which `first` and `second` first differ.
    fn of(first: &'a str, second: &str) -> Option<Self> {
        let is_digit = |character: char| character.is_ascii_digit();
        let common = first.bytes().zip(second.bytes()).take_while(|(a, b)| a == b).count();
        let before = first.get(..common)?.trim_end_matches(is_digit);
        let after = first[before.len()..].trim_start_matches(is_digit);
        let digits = &first[before.len()..first.len() - after.len()];
        let start = usize::try_from(digits.parse::<i32>().ok()?).ok()?;
        Some(Self { before, start, width: if digits.starts_with('0') { digits.len() } else { 0 }, after })
    }

    fn number(&self, step: usize) -> String {
        format!("{:01$}", self.start + step, self.width)
    }

    fn at(&self, step: usize) -> String {
        format!("{}{}{}", self.before, self.number(step), self.after)
    }

    fn range(&self, length: usize) -> String {
        format!("{}[{}:{}]{}", self.before, self.number(0), self.number(length - 1), self.after)
    }
}
