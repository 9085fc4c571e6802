use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;

/// A range of addresses, written with its first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cidr(IpNet);

/// One range, or one of each family. The first has the family of the nodes' addresses.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ranges {
    pub first: Cidr,
    pub second: Option<Cidr>,
}

impl Cidr {
    pub fn prefix_len(self) -> u8 {
        self.0.prefix_len()
    }

    pub fn first(self) -> IpAddr {
        self.0.network()
    }

    pub fn is_ipv6(self) -> bool {
        self.first().is_ipv6()
    }

    pub fn contains(self, address: IpAddr) -> bool {
        self.0.contains(&address)
    }

    pub fn holds(self, other: Self) -> bool {
        self.0.contains(&other.0)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.holds(other) || other.holds(self)
    }

    /// The address at this distance from its first.
    pub fn nth(self, distance: usize) -> Option<IpAddr> {
        self.subnets(self.0.max_prefix_len()).nth(distance).map(Self::first)
    }

    pub fn subnets(self, prefix_len: u8) -> impl Iterator<Item = Self> {
        self.0.subnets(prefix_len).into_iter().flatten().map(Self)
    }
}

impl Ranges {
    pub fn iter(self) -> impl Iterator<Item = Cidr> + Clone {
        [self.first].into_iter().chain(self.second)
    }

    pub fn ipv4(self) -> Option<Cidr> {
        self.iter().find(|range| !range.is_ipv6())
    }

    pub fn ipv6(self) -> Option<Cidr> {
        self.iter().find(|range| range.is_ipv6())
    }

    pub fn contains(self, address: IpAddr) -> bool {
        self.iter().any(|range| range.contains(address))
    }

    pub fn holds(self, other: impl Into<Self>) -> bool {
        other.into().iter().all(|inner| self.iter().any(|range| range.holds(inner)))
    }

    pub fn overlaps(self, other: impl Into<Self>) -> bool {
        other.into().iter().any(|inner| self.iter().any(|range| range.overlaps(inner)))
    }

    /// The same families, in the same order.
    pub fn is_like(self, other: Self) -> bool {
        self.iter().map(Cidr::is_ipv6).eq(other.iter().map(Cidr::is_ipv6))
    }
}

impl From<Cidr> for Ranges {
    fn from(first: Cidr) -> Self {
        Self { first, second: None }
    }
}

impl From<IpAddr> for Cidr {
    fn from(address: IpAddr) -> Self {
        Self(address.into())
    }
}

impl FromStr for Cidr {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<IpNet>() {
            Ok(range) if range == range.trunc() => Ok(Self(range)),
            Ok(range) => Err(format!("`{text}` does not start where its range does: write {}", range.trunc())),
            Err(_) => Err(format!("`{text}` is not a range of addresses, such as 10.244.0.0/16")),
        }
    }
}

/// With a comma between two, as Kubernetes' flags have them.
impl FromStr for Ranges {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split(',').map(|range| range.trim().parse()).collect::<Result<Vec<Cidr>, _>>()?[..] {
            [only] => Ok(only.into()),
            [first, second] if first.is_ipv6() != second.is_ipv6() => Ok(Self { first, second: Some(second) }),
            _ => Err("give one range, or one of IPv4 and one of IPv6".to_owned()),
        }
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.first.fmt(f)?;
        self.second.iter().try_for_each(|second| write!(f, ",{second}"))
    }
}

serde_as_text!(Cidr);
serde_as_text!(Ranges);

#[test]
fn ranges_overlap_when_either_holds_the_other() {
    let ranges = |text: &str| text.parse::<Ranges>().unwrap();
    assert!(ranges("10.0.0.0/8").overlaps(ranges("10.244.0.0/16")));
    assert!(ranges("fd00::/56, 10.244.0.0/16").overlaps(ranges("10.0.0.0/8")));
    assert!(!ranges("10.244.0.0/16,::/0").overlaps(ranges("10.245.0.0/16")));
}
