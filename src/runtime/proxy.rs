//! Chooses the proxy for a server, by kubectl's rules.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

/// `explicit` is the kubeconfig's `proxy-url`, which no variable overrides. An error does not quote a URL, since that may hold a password.
pub fn choose(
    server: &Uri,
    explicit: Option<&str>,
    env: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, String> {
    if let Some(url) = explicit {
        return parse("proxy-url", url).map(Some);
    }
    let variable = |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&env).find(|text| !text.is_empty());
    let (name, usual_port) =
        if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let (host, port) =
        (bare(server.host().unwrap_or_default()).to_lowercase(), server.port_u16().unwrap_or(usual_port));
    let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    let exempt = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    if is_local || exempt.split(',').any(|entry| exempts(entry.trim(), &host, port)) {
        return Ok(None);
    }
    let with_scheme = |url: String| if url.contains("://") { url } else { format!("http://{url}") };
    variable(name).map(|url| parse(name, &with_scheme(url))).transpose()
}

fn parse(name: &str, url: &str) -> Result<Uri, String> {
    let known = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https" | "socks5" | "socks5h"));
    let parsed = with_plain_login(url.trim()).parse().ok().filter(known);
    let url = parsed.ok_or_else(|| format!("{name} is not a URL that starts with http://, https:// or socks5://"))?;
    if url.scheme_str().is_some_and(|it| it.starts_with("socks"))
        && url.authority().is_some_and(|it| it.as_str().contains('@'))
    {
        return Err(format!("{name}: a SOCKS proxy with a password is not supported; use an http:// proxy, or none"));
    }
    Ok(url)
}

/// kubectl ends the login at the last `@` and always sends a colon. kube does neither.
fn with_plain_login(url: &str) -> String {
    let parts = url.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?)));
    let Some((scheme, (login, host))) = parts else { return url.into() };
    format!("{scheme}://{}{}@{host}", login.replace('@', "%40"), if login.contains(':') { "" } else { ":" })
}

/// Whether one entry of `NO_PROXY` covers the server.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':').filter(|_| bare(entry).parse::<IpAddr>().is_err()) {
        Some((name, only)) if only.parse() == Ok(port) => name,
        Some(_) => return false,
        None => entry,
    };
    match address {
        _ if entry == "*" => true,
        Some(address) => bare(name).parse() == Ok(address),
        None => {
            let domain = name.trim_start_matches("*.").trim_start_matches('.');
            !domain.is_empty() && (host == name || host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.')))
        }
    }
}

/// Without the brackets of an IPv6 address.
fn bare(host: &str) -> &str {
    host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing here sends a request.
    fn chosen(server: &str, explicit: Option<&str>, variables: &[(&str, &str)]) -> Result<Option<String>, String> {
        let env = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        Ok(choose(&server.parse().unwrap(), explicit, env)?.map(|url| url.to_string()))
    }

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (server, no_proxy, proxied) in [
            ("api.corp.test", "", true),
            ("api.corp.test", "other.test,", true),
            ("api.corp.test", " other.test , CORP.test,", false),
            ("corp.test", "corp.test", false),
            ("corp.test", ".corp.test", true),
            ("api.corp.test", "*.corp.test", false),
            ("mycorp.test", "corp.test", true),
            ("api.corp.test:6443", "corp.test:6443", false),
            ("api.corp.test", "corp.test:6443", true),
            ("api.corp.test", "*", false),
            ("api.corp.test", ".,:,/,[", true),
            ("192.0.2.7", "192.0.2.0/24", false),
            ("192.0.2.7", "2.7", true),
            ("192.0.2.7:6443", "192.0.2.7:6443", false),
            ("[2001:db8::1]:6443", "2001:db8:0::1", false),
            ("[2001:db8::1]:6443", "[2001:db8::1]:443", true),
            ("localhost:6443", "", false),
            ("127.0.0.2", "", false),
            ("[::1]", "", false),
        ] {
            let variables = [("https_proxy", "proxy.test:3128"), ("no_proxy", no_proxy)];
            let expected = proxied.then(|| "http://proxy.test:3128/".to_string());
            assert_eq!(
                chosen(&format!("https://{server}"), None, &variables),
                Ok(expected),
                "{server} with {no_proxy}"
            );
        }
    }

    #[test]
    fn a_proxy_s_login_is_sent_whole_or_refused() {
        let own = |url| chosen("https://x.test", Some(url), &[]);
        assert_eq!(own("http://u:a@b@own.test"), Ok(Some("http://u:a%40b@own.test/".into())));
        assert_eq!(own("http://u@own.test"), Ok(Some("http://u:@own.test/".into())));
        assert!(own("socks5://u:hunter2@own.test").is_err_and(|it| it.contains("SOCKS") && !it.contains("hunter2")));
    }

    #[test]
    fn proxy_url_wins_and_each_scheme_has_its_variable() {
        let variables =
            [("HTTPS_PROXY", "a:hunter2@ b"), ("HTTP_PROXY", "socks5://plain.test"), ("NO_PROXY", "x.test")];
        assert_eq!(chosen("https://x.test", Some("http://own.test"), &variables), Ok(Some("http://own.test/".into())));
        assert_eq!(chosen("http://y.test", None, &variables), Ok(Some("socks5://plain.test/".into())));
        let error = chosen("https://y.test", None, &variables).unwrap_err();
        assert!(error.starts_with("HTTPS_PROXY is not a URL") && !error.contains("hunter2"), "{error}");
    }
}
