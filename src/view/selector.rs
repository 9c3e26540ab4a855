//! Reads a label selector from a flag or a field.

use std::sync::LazyLock;

use regex::Regex;

use crate::api::{LabelSelector, Operator, Requirement};

/// One term of a selector, as kubectl takes it, with the comma after it.
static TERM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(!?)\s*([^\s=!,()]+)\s*(?:(==?|!=)\s*([^\s=!,()]*)|\s(in|notin)\s*\(([^()]*)\))?\s*(?:,|$)")
        .expect("the pattern is valid")
});

pub fn selector(mut text: &str) -> Result<LabelSelector, String> {
    let mut selector = LabelSelector::default();
    // An empty one, as from a variable that is not set, must not choose every member.
    while selector == LabelSelector::default() || !text.is_empty() {
        let term = TERM.captures(text).ok_or("use terms such as KEY=VALUE, KEY!=VALUE, KEY in (A,B) or !KEY")?;
        let part = |index| term.get(index).map_or("", |part| part.as_str());
        let (key, value) = (part(2).to_owned(), part(4).to_owned());
        let listed = || part(6).split(',').map(|value| value.trim().to_owned()).collect();
        text = &text[term[0].len()..];
        let (operator, values) = match (part(1), part(3), part(5)) {
            ("", "=" | "==", _) if !selector.match_labels.contains_key(&key) => {
                selector.match_labels.insert(key, value);
                continue;
            }
            ("", "=" | "==", _) => (Operator::In, vec![value]),
            ("", "!=", _) => (Operator::NotIn, vec![value]),
            ("", _, "in") => (Operator::In, listed()),
            ("", _, "notin") => (Operator::NotIn, listed()),
            ("", ..) => (Operator::Exists, Vec::new()),
            (_, "", "") => (Operator::DoesNotExist, Vec::new()),
            _ => return Err("! goes only before a key that stands alone".into()),
        };
        selector.match_expressions.push(Requirement { key, operator, values });
    }
    selector.validate().map(|()| selector)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn selectors_read_as_in_kubectl() {
        let read = selector("region=eu, tier != prod,zone in (a, b),gpu,!spot,region==us").unwrap();
        let terms =
            read.match_expressions.iter().map(|it| format!("{} {:?} {}", it.key, it.operator, it.values.join("|")));
        assert_eq!(json!(read.match_labels), json!({"region": "eu"}));
        let expected = ["tier NotIn prod", "zone In a|b", "gpu Exists ", "spot DoesNotExist ", "region In us"];
        assert_eq!(terms.collect::<Vec<_>>(), expected);
        for bad in ["", " ", "a=b=c", "a in b", "!a=b", "a b", "a=no spaces", "é=1", ",a"] {
            assert!(selector(bad).is_err(), "{bad}");
        }
    }
}
