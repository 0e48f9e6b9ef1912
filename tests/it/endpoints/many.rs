//! What an end point costs before it has anything to send.

use std::time::{Duration, Instant};

use crate::support::*;

/// The time that the process has spent on a core. Unlike the clock's, it does not grow with the machine's other work.
fn cpu_time(siding: &Siding) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", siding.pid())).unwrap();
    let ticks =
        stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2).map(|field| field.parse::<u64>().unwrap());
    millis(10 * ticks.sum::<u64>())
}

#[test]
fn five_hundred_http_end_points_start_in_two_seconds_and_a_hundred_megabytes() {
    let scenario = Scenario::new();
    let (url, ca) = (scenario.target.url().replace("http:", "https:"), scenario.services.tls_file("ca.pem"));
    for number in 0..500 {
        let tls = if number % 2 == 0 { format!("tls.ca = '{ca}'") } else { String::new() };
        scenario.configure(&format!("[endpoints.e{number}]\ntype = 'http'\nurl = '{url}/{number}'\n{tls}"));
    }
    let routes = (0..500).map(|number| format!("{{ system = 's{number}', endpoint = 'e{number}' }},"));
    scenario.configure(&format!("processors.p.routes = [{} {{ endpoint = 'target' }}]", routes.collect::<String>()));
    scenario.queue("orders", 1, "mode = 'continuous'\nprocessor = 'p'").send([Record::new("first")]);

    let began = Instant::now();
    let siding = scenario.start();
    let (clock, cpu) = (began.elapsed(), cpu_time(&siding));
    scenario.target.await_accepted(1);
    assert_eq!(siding.list("/endpoints", "").len(), 501);
    let megabytes = siding.peak_data() / 1_000_000;
    println!("listening after {clock:?}, with {cpu:?} of CPU time; {megabytes} MB of data at most");
    // The code of a release adds up to 40 MB, and that of the unoptimised binary twice as much.
    assert!(cpu < seconds(2) && megabytes < 40);
}
