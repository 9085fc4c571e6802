/// Letters, digits and `inner` characters, with a letter or digit at both ends.
pub(super) fn is_word(text: &str, inner: &str, longest: usize) -> bool {
    let edge = |character: char| character.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|character| edge(character) || inner.contains(character))
}

pub(super) fn is_dns_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|label| is_word(label, "-", 63))
}

checked_text!(
    /// The name of a cluster or a host. Kubernetes wants lower case, so it is folded to that.
    Name,
    |text| if is_dns_name(text) && text.len() <= 63 {
        Ok(text.to_ascii_lowercase())
    } else {
        Err(format!(
            "`{text}` cannot be a name: use up to 63 letters, digits, `-` and `.`, with a letter or digit at both ends"
        ))
    }
);

checked_text!(
    /// The name of a group of hosts.
    GroupName,
    |text| if is_word(text, "-_.", 63) {
        Ok(text.to_ascii_lowercase())
    } else {
        Err(format!("`{text}` cannot name a group: use letters, digits, `-`, `_` and `.`"))
    }
);

checked_text!(
    /// The name of a role, which is also its folder's.
    RoleName,
    |text| if is_word(text, "-_.", 63) {
        Ok(text.to_owned())
    } else {
        Err(format!("`{text}` cannot name a role: use letters, digits, `-`, `_` and `.`"))
    }
);

checked_text!(
    /// A user, host or list of jump hosts, which `ssh` can take neither for an option nor for shell.
    SshWord,
    |text| {
        let plain = text.chars().all(|character| character.is_alphanumeric() || "-_.@:,[]".contains(character));
        if plain && text.split([',', '@']).all(|part| !part.is_empty() && !part.starts_with('-')) {
            Ok(text.to_owned())
        } else {
            Err(format!("`{text}` is not a user or host name that ssh accepts"))
        }
    }
);

checked_text!(
    /// A path on a host.
    AbsolutePath,
    |text| if text.starts_with('/') && !text.contains(char::is_control) && !text.split('/').any(|part| part == "..") {
        let parts: Vec<_> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        Ok(format!("/{}", parts.join("/")))
    } else {
        Err(format!("`{text}` must be an absolute path, without `..` or control characters"))
    }
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_fold_to_lower_case_and_must_suit_kubernetes() {
        assert_eq!("Node-1.Lab".parse::<Name>().unwrap().as_str(), "node-1.lab");
        for bad in ["", "-a", "a-", "a_b", "a..b", "a b", "节点", &"a".repeat(64)] {
            assert!(bad.parse::<Name>().is_err(), "{bad}");
        }
    }

    #[test]
    fn nothing_that_reaches_ssh_can_be_an_option() {
        assert!("ops@bastion:2222,[::1]".parse::<SshWord>().is_ok());
        for bad in ["-oProxyCommand=x", "a,-o", "a@-o", "a b", "a;b", "$(a)", ""] {
            assert!(bad.parse::<SshWord>().is_err(), "{bad}");
        }
    }
}
