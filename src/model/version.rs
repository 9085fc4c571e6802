use std::fmt;
use std::str::FromStr;

/// A Kubernetes minor release: `Minor(34)` is 1.34.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Minor(pub u32);

impl Minor {
    pub const OLDEST: Self = Self(23);
    pub const OLDEST_WITH_PACKAGES: Self = Self(24);
    /// Anything newer is tried, with a warning.
    pub const NEWEST_KNOWN: Self = Self(36);

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// Whether a kubelet of this minor may serve a control plane of that one.
    pub fn may_serve(self, control_plane: Self) -> bool {
        let allowed_lag = if self < Self(25) { 2 } else { 3 };
        self <= control_plane && control_plane.0 - self.0 <= allowed_lag
    }
}

impl fmt::Display for Minor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

/// A release of anything, to three numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    pub fn minor(self) -> Minor {
        Minor(self.1)
    }
}

/// Reads what programs and packages report: `v1.34.3`, `1.6.20~ds1`, `5.14.0-427.el9`.
impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut numbers = text.trim_start_matches('v').split(|c: char| !c.is_ascii_digit()).map(str::parse);
        match (numbers.next(), numbers.next(), numbers.next()) {
            (Some(Ok(major)), Some(Ok(minor)), Some(Ok(patch))) => Ok(Self(major, minor, patch)),
            _ => Err(format!("`{text}` is not a version")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

serde_as_text!(Version);

checked_text!(
    /// One to three numbers, which stand for every version that starts with them.
    VersionPrefix,
    |text| {
        let bare = text.trim_start_matches(['v', 'V']);
        let is_number = |part: &str| part.parse::<u32>().is_ok_and(|number| number.to_string() == part);
        if bare.split('.').all(is_number) && bare.split('.').count() <= 3 {
            Ok(bare.to_owned())
        } else {
            Err(format!("`{text}` is not a version, such as 1.7 or 1.7.28"))
        }
    }
);

impl VersionPrefix {
    pub fn admits(&self, version: Version) -> bool {
        format!("{version}.").starts_with(&format!("{self}."))
    }
}

/// The Kubernetes version that an inventory asks for: one patch, or any of a minor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WantedVersion {
    pub minor: Minor,
    pub patch: Option<u32>,
}

impl WantedVersion {
    pub fn any_of(minor: Minor) -> Self {
        Self { minor, patch: None }
    }

    pub fn exact(self) -> Option<Version> {
        self.patch.map(|patch| Version(1, self.minor.0, patch))
    }

    pub fn admits(self, version: Version) -> bool {
        version.minor() == self.minor && self.patch.is_none_or(|patch| patch == version.2)
    }
}

impl From<Version> for WantedVersion {
    fn from(version: Version) -> Self {
        Self { minor: version.minor(), patch: Some(version.2) }
    }
}

impl FromStr for WantedVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("`{text}` is not a Kubernetes version, such as 1.34 or 1.34.3");
        let prefix: VersionPrefix = text.parse().map_err(|_| malformed())?;
        let numbers: Vec<u32> = prefix.as_str().split('.').flat_map(str::parse).collect();
        match numbers[..] {
            [1, minor, ..] if Minor(minor) < Minor::OLDEST => {
                Err(format!("Kubernetes {text} is too old: the oldest that kubewright builds is {}", Minor::OLDEST))
            }
            [1, minor, ..] => Ok(Self { minor: Minor(minor), patch: numbers.get(2).copied() }),
            _ => Err(malformed()),
        }
    }
}

impl fmt::Display for WantedVersion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.exact() {
            Some(version) => version.fmt(f),
            None => self.minor.fmt(f),
        }
    }
}

serde_as_text!(WantedVersion);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn programs_report_versions_in_many_dialects() {
        for (text, version) in
            [("v2.1.4", Version(2, 1, 4)), ("1.6.20~ds1", Version(1, 6, 20)), ("5.14.0-427.el9", Version(5, 14, 0))]
        {
            assert_eq!(text.parse(), Ok(version));
        }
    }

    #[test]
    fn a_prefix_matches_whole_numbers() {
        let prefix: VersionPrefix = "1.7".parse().unwrap();
        assert!(prefix.admits(Version(1, 7, 28)));
        assert!(!prefix.admits(Version(1, 70, 0)));
    }

    #[test]
    fn skew_follows_the_upstream_policy() {
        assert!(Minor(31).may_serve(Minor(34)));
        assert!(!Minor(30).may_serve(Minor(34)));
        assert!(!Minor(35).may_serve(Minor(34)));
        assert!(!Minor(24).may_serve(Minor(27)));
    }
}
