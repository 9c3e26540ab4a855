//! URLs, IP addresses and CIDR ranges, as in Kubernetes' CEL libraries.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use http::uri::Authority;

use super::{Args, Evaluated, Fault, Function, Meter, Val, function, method};
use crate::definition::expr::value::Key;

pub const FUNCTIONS: &[Function] = &[
    function("url", (1, 1), |args, _| {
        let text = args.text(0)?;
        parse_url(text).map(|_| Val::Url(text.into())).ok_or_else(|| Fault::invalid("the string is not a URL"))
    }),
    function("isURL", (1, 1), |args, _| Ok(Val::Bool(parse_url(args.text(0)?).is_some()))),
    method("getScheme", (0, 0), |args, _| Ok(Val::text(url(args)?.scheme))),
    method("getHost", (0, 0), |args, _| host_part(args, |all| all.as_str().rsplit('@').next().map(Into::into))),
    method("getHostname", (0, 0), |args, _| host_part(args, |all| Some(all.host().trim_matches(['[', ']']).into()))),
    method("getPort", (0, 0), |args, _| host_part(args, |all| Some(all.port_u16()?.to_string()))),
    method("getEscapedPath", (0, 0), |args, _| Ok(Val::text(url(args)?.path))),
    method("getQuery", (0, 0), query),
    function("ip", (1, 1), |args, _| to_ip(args.get(0)).map(Val::Ip)),
    function("isIP", (1, 1), |args, _| Ok(Val::Bool(parse_ip(args.text(0)?).is_some()))),
    function("ip.isCanonical", (1, 1), |args, _| Ok(Val::Bool(to_ip(args.get(0))?.to_string() == args.text(0)?))),
    method("family", (0, 0), |args, _| Ok(Val::Int(if to_ip(args.get(0))?.is_ipv4() { 4 } else { 6 }))),
    method("isUnspecified", (0, 0), |args, _| test_ip(args, |ip| ip.is_unspecified())),
    method("isLoopback", (0, 0), |args, _| test_ip(args, |ip| ip.is_loopback())),
    method("isLinkLocalUnicast", (0, 0), |args, _| test_ip(args, is_link_local)),
    method("isLinkLocalMulticast", (0, 0), |args, _| {
        test_ip(args, |ip| match ip {
            IpAddr::V4(ip) => matches!(ip.octets(), [224, 0, 0, _]),
            IpAddr::V6(ip) => matches!(ip.octets(), [0xff, scope, ..] if scope & 0x0f == 2),
        })
    }),
    method("isGlobalUnicast", (0, 0), |args, _| {
        test_ip(args, |ip| {
            let special = ip.is_unspecified() || ip.is_loopback() || ip.is_multicast();
            !special && !is_link_local(ip) && ip != Ipv4Addr::BROADCAST
        })
    }),
    function("cidr", (1, 1), |args, _| to_cidr(args.get(0)).map(|(ip, prefix)| Val::Cidr(ip, prefix))),
    function("isCIDR", (1, 1), |args, _| Ok(Val::Bool(parse_cidr(args.text(0)?).is_some()))),
    method("ip", (0, 0), |args, _| Ok(Val::Ip(to_cidr(args.get(0))?.0))),
    method("prefixLength", (0, 0), |args, _| Ok(Val::Int(to_cidr(args.get(0))?.1.into()))),
    method("masked", (0, 0), |args, _| to_cidr(args.get(0)).map(|(ip, prefix)| Val::Cidr(masked(ip, prefix), prefix))),
    method("containsIP", (1, 1), |args, _| {
        let (base, prefix) = to_cidr(args.get(0))?;
        Ok(Val::Bool(masked(to_ip(args.get(1))?, prefix) == masked(base, prefix)))
    }),
    method("containsCIDR", (1, 1), |args, _| {
        let ((base, prefix), (inner, inner_prefix)) = (to_cidr(args.get(0))?, to_cidr(args.get(1))?);
        Ok(Val::Bool(inner_prefix >= prefix && masked(inner, prefix) == masked(base, prefix)))
    }),
];

struct Url {
    scheme: String,
    authority: Option<Authority>,
    /// Empty in a URL such as `mailto:a@b`.
    path: String,
    query: String,
}

/// An absolute URL or an absolute path. Neither needs a host.
fn parse_url(text: &str) -> Option<Url> {
    let text = Some(text.replace(' ', "%20")).filter(|text| !text.contains(|c: char| c.is_ascii_control()))?;
    let text = text.split('#').next()?;
    let (text, query) = text.split_once('?').unwrap_or((text, ""));
    let is_scheme = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let (scheme, rest) = match text.starts_with('/') {
        true => ("", text),
        false => text.split_once(':').filter(|(scheme, _)| is_scheme(scheme))?,
    };
    let (authority, path) = match rest.strip_prefix("//").filter(|_| !scheme.is_empty()) {
        Some(rest) => rest.split_at_checked(rest.find('/').unwrap_or(rest.len()))?,
        None => ("", if rest.starts_with('/') { rest } else { "" }),
    };
    let port = authority.rsplit(['@', ']']).next().and_then(|host| host.split_once(':')).map_or("", |(_, port)| port);
    let is_escape = |rest: &str| rest.get(..2).is_some_and(|digits| digits.chars().all(|c| c.is_ascii_hexdigit()));
    if !port.chars().all(|c| c.is_ascii_digit()) || !path.split('%').skip(1).all(is_escape) {
        return None;
    }
    let authority = if authority.is_empty() { None } else { Some(authority.parse().ok()?) };
    Some(Url { scheme: scheme.to_ascii_lowercase(), authority, path: path.into(), query: query.into() })
}

fn url(args: Args<'_>) -> Result<Url, Fault> {
    let url = match args.get(0) {
        Val::Url(text) => parse_url(text),
        _ => None,
    };
    url.ok_or_else(|| Fault::expected("a url", args.get(0)))
}

fn host_part(args: Args<'_>, pick: fn(&Authority) -> Option<String>) -> Evaluated {
    Ok(Val::text(url(args)?.authority.as_ref().and_then(pick).unwrap_or_default()))
}

fn query(args: Args<'_>, meter: &mut Meter) -> Evaluated {
    let query = url(args)?.query;
    meter.pay(query.len())?;
    let mut values: BTreeMap<Key, Vec<Val>> = BTreeMap::new();
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        values.entry(Key::Text(name.into())).or_default().push(Val::text(value));
    }
    Ok(Val::map(values.into_iter().map(|(name, values)| (name, Val::list(values))).collect()))
}

/// Kubernetes refuses an IPv4 address in IPv6 form, since programs disagree on its meaning.
fn parse_ip(text: &str) -> Option<IpAddr> {
    text.parse().ok().filter(|ip: &IpAddr| ip.to_canonical() == *ip)
}

fn to_ip(value: &Val) -> Result<IpAddr, Fault> {
    match value {
        Val::Ip(ip) => Ok(*ip),
        Val::Text(text) => parse_ip(text).ok_or_else(|| Fault::invalid("the string is not an IP address")),
        other => Err(Fault::expected("an ip", other)),
    }
}

fn test_ip(args: Args<'_>, test: fn(IpAddr) -> bool) -> Evaluated {
    Ok(Val::Bool(test(to_ip(args.get(0))?)))
}

fn is_link_local(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

fn parse_cidr(text: &str) -> Option<(IpAddr, u8)> {
    let (ip, digits) = text.split_once('/')?;
    let (ip, prefix) = (parse_ip(ip)?, digits.parse::<u8>().ok()?);
    (prefix <= if ip.is_ipv4() { 32 } else { 128 } && prefix.to_string() == digits).then_some((ip, prefix))
}

fn to_cidr(value: &Val) -> Result<(IpAddr, u8), Fault> {
    match value {
        Val::Cidr(ip, prefix) => Ok((*ip, *prefix)),
        Val::Text(text) => parse_cidr(text).ok_or_else(|| Fault::invalid("the string is not a CIDR range")),
        other => Err(Fault::expected("a cidr", other)),
    }
}

fn masked(ip: IpAddr, prefix: u8) -> IpAddr {
    match ip {
        IpAddr::V4(ip) => Ipv4Addr::from(ip.to_bits() & !u32::MAX.unbounded_shr(prefix.into())).into(),
        IpAddr::V6(ip) => Ipv6Addr::from(ip.to_bits() & !u128::MAX.unbounded_shr(prefix.into())).into(),
    }
}
