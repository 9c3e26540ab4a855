//! URLs, IP addresses and CIDR ranges, as in Kubernetes' CEL libraries.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use http::Uri;

use super::{Args, Evaluated, Fault, Function, Meter, Val, function, method};
use crate::definition::expr::value::Key;

pub const FUNCTIONS: &[Function] = &[
    function("url", (1, 1), |args, _| {
        let text = args.text(0)?;
        parse_url(text).map(|_| Val::Url(text.into())).ok_or_else(|| Fault::invalid("the string is not a URL"))
    }),
    function("isURL", (1, 1), |args, _| Ok(Val::Bool(parse_url(args.text(0)?).is_some()))),
    method("getScheme", (0, 0), |args, _| Ok(Val::text(url(args)?.scheme_str().unwrap_or("")))),
    method("getHost", (0, 0), |args, _| {
        let url = url(args)?;
        Ok(Val::text(url.authority().and_then(|all| all.as_str().rsplit('@').next()).unwrap_or("")))
    }),
    method("getHostname", (0, 0), |args, _| Ok(Val::text(url(args)?.host().unwrap_or("").trim_matches(['[', ']'])))),
    method("getPort", (0, 0), |args, _| {
        Ok(Val::text(url(args)?.port_u16().map(|port| port.to_string()).unwrap_or_default()))
    }),
    method("getEscapedPath", (0, 0), escaped_path),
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

/// An absolute URL or an absolute path.
fn parse_url(text: &str) -> Option<Uri> {
    let url: Uri = text.replace(' ', "%20").parse().ok()?;
    (url.scheme().is_some() || text.starts_with('/')).then_some(url)
}

fn url(args: Args<'_>) -> Result<Uri, Fault> {
    let url = match args.get(0) {
        Val::Url(text) => parse_url(text),
        _ => None,
    };
    url.ok_or_else(|| Fault::expected("a url", args.get(0)))
}

fn escaped_path(args: Args<'_>, _: &mut Meter) -> Evaluated {
    let url = url(args)?;
    // `Uri` gives "/" for a URL without a path.
    let text = args.get(0).to_text()?;
    let rest = text.split_once("://").filter(|_| url.scheme().is_some()).map_or(&*text, |(_, rest)| rest);
    let has_path = rest.split(['?', '#']).next().is_some_and(|start| start.contains('/'));
    Ok(Val::text(if has_path { url.path() } else { "" }))
}

fn query(args: Args<'_>, meter: &mut Meter) -> Evaluated {
    let url = url(args)?;
    let query = url.query().unwrap_or("");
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
