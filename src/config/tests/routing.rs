//! Processors, selectors, formats and sources.

use super::{Folder, changed};

#[test]
fn mistakes_in_routes_selectors_and_sources_are_all_reported_with_their_lines() {
    let folder = Folder::new();
    folder.write("bad.json", r#"{"type": 5}"#);
    folder.write("bad.xml", "<a>\n{{ xml('//') }}</a>");
    let errors = folder.errors(
        r#"
[queues.orders]
processor = "p"
format = "maximo"
order_by = [{ json = "wonum" }, { xml = "//a", header = "b" }]

[[processors.p.routes]]
when = "json.status = 'APPR'"
schema = "bad.json"
template = '{"po": {{ jsn.ponum }}, "password": "hunter2"}'
endpoint = "erb"

[[processors.p.routes]]
template_file = "bad.xml"

[[processors.p.routes]]
skip = true
endpoint = "erp"

[sources.meaweb]
type = "esqueue"
routes = [{ service = "MXPO*", queue = "order" }]
"#,
    );
    insta::assert_snapshot!("routing", errors);
}

#[test]
fn a_later_file_replaces_an_end_point_with_a_processor() {
    let settings = changed("queues.orders.processor = 'p'\nprocessors.p.routes = [{ skip = true }]");
    assert_eq!(settings.queues[0].processor.to_string(), "processor p");
}

#[test]
fn the_stored_spelling_of_order_by_never_changes() {
    let spelt = |value: &str| changed(&format!("queues.orders.order_by = {value}")).queues[0].order_by.to_string();
    assert_eq!(["'KEY'", "'none'"].map(spelt), [r#""key""#, r#""none""#]);
    assert_eq!(spelt("{ json = '$.a' }"), r#"[{ json = "$.a" }]"#);
    assert_eq!(spelt("[{ header = 'Site' }, { xml = '//A' }]"), r#"[{ header = "site" }, { xml = "//A" }]"#);
}
