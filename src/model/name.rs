//! The forms of names that Kubernetes accepts.

/// A DNS subdomain, as the names of most objects must be. Kubernetes bounds its whole length, not each part's.
pub fn is_dns_subdomain(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_part =
        |part: &str| part.starts_with(plain) && part.ends_with(plain) && part.chars().all(|c| plain(c) || c == '-');
    text.len() <= 253 && text.split('.').all(is_part)
}

/// A DNS label, as the names of namespaces and API versions must be.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && !text.contains('.') && is_dns_subdomain(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_judged_as_kubernetes_does() {
        let (long, too_long) = ("a".repeat(64), "a".repeat(254));
        for (names, label, subdomain) in [
            (&["a", "0-a", &long[1..]][..], true, true),
            (&["a.b", &long, &too_long[1..]], false, true),
            (&["", "A", "-a", "a-", "a..b", ".a", "a.-b", "a_b", "é", &too_long], false, false),
        ] {
            for name in names {
                assert_eq!((is_dns_label(name), is_dns_subdomain(name)), (label, subdomain), "{name}");
            }
        }
    }
}
