//! Tells this machine from the network.

use std::net::IpAddr;

/// `host` is a name or an address, as a URL writes it. No name is looked up.
pub fn is_loopback_host(host: &str) -> bool {
    let address = host.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

#[cfg(test)]
mod tests {
    use super::is_loopback_host;

    #[test]
    fn a_name_that_only_looks_local_is_not() {
        assert!(["LocalHost", "127.0.0.2", "[::1]", "::ffff:127.0.0.1"].into_iter().all(is_loopback_host));
        assert!(!["127.example.com", "localhost.example.com", "0.0.0.0", ""].into_iter().any(is_loopback_host));
    }
}
