//! `tenancy.rules[].charts`: where a namespaced source may take charts from.

use url::Url;

/// One entry of the list.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum ChartPrefix {
    /// `*`. Only this allows a chart from an archive or from Flux, which nothing vouches for.
    Any,
    Below(Url),
}

impl ChartPrefix {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if text == "*" {
            Ok(Self::Any)
        } else if text.contains('*') {
            Err("the only wildcard is \"*\" alone; a URL stands for all that lies below it")
        } else {
            repository_url(text).map(Self::Below)
        }
    }

    /// `None` stands for an archive or a Flux artifact.
    pub fn allows(&self, url: Option<&Url>) -> bool {
        match self {
            Self::Any => true,
            Self::Below(prefix) => url.is_some_and(|url| is_below(url, prefix)),
        }
    }
}

/// Reads the address of a chart repository or a registry. No error quotes it, since it may hold a password.
pub fn repository_url(text: &str) -> Result<Url, &'static str> {
    let is_known = |url: &Url| matches!(url.scheme(), "https" | "http" | "oci") && url.has_host();
    let url =
        Url::parse(text).ok().filter(is_known).ok_or("must be a URL that starts with https://, http:// or oci://")?;
    if !url.username().is_empty() || url.password().is_some() {
        Err("may not hold a user or a password; a source names a Secret with them in secretRef")
    } else if url.query().is_some() || url.fragment().is_some() {
        Err("may not have a query or a fragment")
    } else {
        Ok(url)
    }
}

/// By scheme, host, port and whole path segments.
pub fn is_below(url: &Url, prefix: &Url) -> bool {
    let server =
        |url: &Url| (url.scheme().to_owned(), url.host_str().map(str::to_lowercase), url.port_or_known_default());
    let segments = |url: &Url| -> Vec<String> {
        let decoded = |segment| percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into_owned();
        url.path().split('/').filter(|segment| !segment.is_empty()).map(decoded).collect()
    };
    let path = segments(url);
    // A server may take an escaped `../` for a step up.
    let climbs = path.iter().any(|segment| segment.split(['/', '\\', ';']).any(|step| step == ".."));
    server(url) == server(prefix) && path.starts_with(&segments(prefix)) && !climbs
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing here sends a request.
    #[test]
    fn a_prefix_counts_by_scheme_host_and_whole_segments() {
        for (prefix, url, allowed) in [
            ("https://charts.test/team", "https://charts.test/team/index.yaml", true),
            ("https://charts.test/team/", "https://CHARTS.test:443/team", true),
            ("https://charts.test", "https://charts.test/any/thing.tgz?x=1", true),
            ("oci://registry.test/team", "oci://Registry.test/team/web", true),
            ("https://charts.test/team", "https://charts.test/team-b/index.yaml", false),
            ("https://charts.test/team", "https://charts.test/team/../other", false),
            ("https://charts.test/team", "https://charts.test/team/%2e%2e/other", false),
            ("https://charts.test/team", "https://charts.test/team/..%2fother", false),
            ("https://charts.test", "http://charts.test/", false),
            ("https://charts.test", "https://charts.test:8443/", false),
            ("https://charts.test", "https://charts.test.other.test/", false),
            ("https://charts.test", "https://charts.test@other.test/", false),
            ("https://registry.test", "oci://registry.test/web", false),
            ("*", "http://other.test/", true),
        ] {
            let parsed = ChartPrefix::parse(prefix).unwrap();
            assert_eq!(parsed.allows(Some(&url.parse().unwrap())), allowed, "{url} by {prefix}");
            assert_eq!(parsed.allows(None), prefix == "*");
        }
        for bad in ["charts.test", "https://*.test", "https://me:hunter2@charts.test", "file:///charts", ""] {
            assert!(ChartPrefix::parse(bad).is_err(), "{bad}");
        }
    }
}
