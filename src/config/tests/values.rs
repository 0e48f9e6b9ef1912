//! What valid text means.

use std::time::Duration;

use secrecy::ExposeSecret;

use super::{Folder, changed, erp};
use crate::config::{
    Database, Role, Start,
    reader::units::{parse_rate, parse_size},
};

#[test]
fn the_smallest_file_gets_the_documented_defaults() {
    let settings = changed("");
    let (service, queue, endpoint) = (&settings.service, &settings.queues[0], &settings.endpoints["erp"]);
    assert_eq!(service.listen.to_string(), "127.0.0.1:8480");
    assert_eq!((service.shutdown_timeout.as_secs(), service.max_buffered), (25, 256 << 20));
    assert_eq!((&*queue.provider, queue.group_id.as_str(), &queue.start), ("kafka", "siding.orders", &Start::Earliest));
    assert_eq!((queue.max_try_count, queue.concurrency, queue.max_unsaved), (Some(5), 16, 2000));
    assert_eq!(queue.retry_backoff, [1, 10, 60, 300].map(Duration::from_secs));
    assert!(queue.instance.schedule.is_always() && queue.retry_schedule.is_always() && settings.auth.is_none());
    assert_eq!(
        (endpoint.timeout.as_secs(), endpoint.limits.down_after, erp(&settings).method.as_str()),
        (20, Some(20), "POST")
    );
}

#[test]
fn a_sequential_queue_has_one_message_in_flight_and_unsaved() {
    let settings = changed("queues.orders.mode = ' Sequential '");
    assert_eq!((settings.queues[0].concurrency, settings.queues[0].max_unsaved), (1, 1));
}

#[test]
fn zero_turns_a_limit_off() {
    let settings = changed("queues.orders.max_try_count = 0\nendpoints.erp.down_after = 0");
    assert_eq!((settings.queues[0].max_try_count, settings.endpoints["erp"].limits.down_after), (None, None));
}

#[test]
fn an_instance_inherits_what_it_does_not_set() {
    let settings = changed("[queues.orders]\nschedule = '1m'\nkeep_runs = 3\ninstances.2.schedule = '5s'");
    let queue = &settings.queues[0];
    let schedules = [&queue.instance(0).schedule, &queue.instance(2).schedule, &queue.retry_schedule];
    assert_eq!(schedules.map(ToString::to_string), ["1m", "5s", "1m"]);
    assert_eq!(queue.instance(2).keep_runs, 3);
}

#[test]
fn numbers_booleans_and_lists_can_come_from_variables() {
    let folder = Folder::new().with("N", " 8\r").with("ON", "FALSE").with("WAITS", "1s, 2s").with("EMPTY", "");
    let changes = r#"
        queues.orders = { concurrency = "${N}", active = "${ON}", retry_backoff = "${WAITS}", keep_runs = "${EMPTY:-7}" }
        endpoints.erp.failed_on = [404, "${UNSET:-${ALSO_UNSET:-503}}"]
    "#;
    let settings = folder.change(changes).unwrap();
    let queue = &settings.queues[0];
    assert_eq!((queue.concurrency, queue.instance.active, queue.instance.keep_runs), (8, false, 7));
    assert_eq!(queue.retry_backoff, [1, 2].map(Duration::from_secs));
    assert_eq!(erp(&settings).failed_on, [404, 503]);
}

#[test]
fn an_escaped_reference_and_a_variables_own_text_stay_as_they_are() {
    let settings = Folder::new().with("A", "${B}").change("endpoints.erp.headers.X = '$${A} ${A} $5 $$'").unwrap();
    assert_eq!(erp(&settings).headers[0].1.expose_secret(), "${A} ${B} $5 $$");
}

#[test]
fn every_spelling_of_a_server_list_gives_the_same_one() {
    for written in [r#""a:1, [::1]:2""#, r#"["a:1", " [::1]:2"]"#, r#"'"a:1", "[::1]:2"'"#, r#"["a:1,[::1]:2,"]"#] {
        let settings = changed(&format!("providers.kafka.bootstrap_servers = {written}"));
        assert_eq!(settings.providers["kafka"].bootstrap_servers, "a:1,[::1]:2", "{written}");
    }
}

#[test]
fn a_start_is_a_word_a_time_or_offsets() {
    let start = |written| changed(&format!("queues.orders.start = {written}")).queues[0].start.clone();
    assert_eq!(start("'LATEST'"), Start::Latest);
    assert_eq!(start("2030-01-31T09:00:00+01:00"), Start::Time("2030-01-31T08:00:00Z".parse().unwrap()));
    assert_eq!(start("{ 0 = 81_234, 2 = '7' }"), Start::Offsets([(0, 81234), (2, 7)].into()));
}

#[test]
fn any_interface_may_be_used_with_tokens_and_loopback_without() {
    assert_eq!(changed("service.listen = 'LocalHost:0'").service.listen.to_string(), "127.0.0.1:0");
    let settings = changed(
        "service.listen = '[::]:80'\nauth.tokens.ops = { token = 't', role = 'Operator', queues = ['orders'] }",
    );
    let token = &settings.auth.unwrap().tokens[0];
    assert_eq!((token.role, &token.scope.queues), (Role::Operator, &Some(vec!["orders".into()])));
}

#[test]
fn a_later_file_overrides_keys_and_keeps_the_case_dots_and_order_of_names() {
    let folder = Folder::new();
    let first = r#"
        providers.kafka.properties = { linger.ms = 1, "client.id" = "a" }
        queues."Z.v1" = { topic = "t", mode = "sequential", endpoint = "erp", retry_backoff = ["1s", "2s"] }
        endpoints.erp.headers = { x-site = "a", Accept = "*/*" }
    "#;
    let second = r#"
        providers.kafka.properties = { "linger.ms" = 2 }
        queues."Z.v1".retry_backoff = ["3s"]
        endpoints.erp.headers = { X-Site = "b" }
    "#;
    let files = [("a", first), ("b", super::SMALLEST), ("c", second)].map(|(name, text)| folder.write(name, text));
    let settings = folder.load(&files).unwrap();
    assert_eq!(settings.queues.iter().map(|queue| &*queue.name).collect::<Vec<_>>(), ["Z.v1", "orders"]);
    assert_eq!(settings.queues[0].retry_backoff, [Duration::from_secs(3)]);
    let properties =
        settings.providers["kafka"].properties.iter().map(|(name, value)| (&**name, value.expose_secret()));
    assert_eq!(properties.collect::<Vec<_>>(), [("client.id", "a"), ("linger.ms", "2")]);
    let headers = erp(&settings).headers.iter().map(|(name, value)| (&**name, value.expose_secret()));
    assert_eq!(headers.collect::<Vec<_>>(), [("X-Site", "b"), ("Accept", "*/*")]);
}

#[test]
fn a_relative_path_starts_at_the_file_that_set_it() {
    let folder = Folder::new();
    let base = folder.write("base/queues.toml", super::SMALLEST);
    folder.write("site/name", "from-site");
    let database = |text: &str| {
        let settings = folder.load(&[base.clone(), folder.write("site/local.toml", text)]).unwrap();
        let Database::Sqlite(path) = settings.service.database else { panic!("not SQLite") };
        (settings.service.name, path)
    };
    let root = folder.root.path();
    assert_eq!(database("service.name = '${file:name}'"), ("from-site".into(), root.join("base/siding.db")));
    assert_eq!(database("service.database = 'sqlite://data/a.db'").1, root.join("site/data/a.db"));
    assert_eq!(database("service.database = 'sqlite:///var/a.db'").1.to_str(), Some("/var/a.db"));
}

#[test]
fn sizes_and_rates_are_exact_or_refused() {
    for (text, bytes) in [("0", 0), ("1_000", 1000), (" 10 mib", 10 << 20), ("10MB", 10_000_000), ("1.5GiB", 3 << 29)] {
        assert_eq!(parse_size(text), Ok(bytes), "{text}");
    }
    for text in ["", "MiB", "10M", "-1", "1.5", "1.000KiB", "1,5MiB", "1e6", "99999999999TiB"] {
        assert!(parse_size(text).is_err(), "{text}");
    }
    for (text, millis) in [("100/s", 10), ("30 / min", 2000), ("5/10S", 2000), ("1/d", 86_400_000)] {
        assert_eq!(parse_rate(text), Ok(Duration::from_millis(millis)), "{text}");
    }
    for text in ["100", "0/s", "1/0s", "1/", "1/M", "1/2d", "2000000/s", "0.5/s"] {
        assert!(parse_rate(text).is_err(), "{text}");
    }
}
