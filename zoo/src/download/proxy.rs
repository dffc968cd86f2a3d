//! Chooses a proxy from the environment as curl does. ureq's own choice puts `ALL_PROXY` first.

use ureq::Proxy;

/// `variable` gives the environment's values that are not empty.
pub(super) fn choose(is_https: bool, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Proxy>, String> {
    let either_case =
        |name: &str| [name.into(), name.to_uppercase()].into_iter().find_map(|name| Some((variable(&name)?, name)));
    let own = if is_https { "https_proxy" } else { "http_proxy" };
    let Some((address, name)) = either_case(own).or_else(|| either_case("all_proxy")) else { return Ok(None) };
    // The address may hold a password, so it is not repeated.
    let wrong = |_| format!("{name} is not the address of an HTTP or SOCKS proxy");
    let given = Proxy::new(&address).map_err(wrong)?;
    let mut proxy = Proxy::builder(given.protocol()).host(given.host()).port(given.port());
    proxy = given.username().into_iter().fold(proxy, |proxy, name| proxy.username(name));
    proxy = given.password().into_iter().fold(proxy, |proxy, password| proxy.password(password));
    let (exempt, _) = either_case("no_proxy").unwrap_or_default();
    for host in exempt.split(',').map(|host| host.trim().trim_start_matches('.')).filter(|host| !host.is_empty()) {
        proxy = proxy.no_proxy(host).no_proxy(&format!(".{host}"));
    }
    proxy.build().map(Some).map_err(wrong)
}
