//! What an HTTP target is sent, and how its answers are read.

use crate::support::*;

#[test]
fn every_message_arrives_once_and_in_its_order() {
    let scenario = Scenario::new();
    scenario.queue("parallel", 3, "mode = 'continuous'").send(numbered(300, 10));
    scenario.queue("serial", 1, "mode = 'sequential'").send(numbered(50, 10));
    scenario.start();
    assert_eq!(scenario.verify().delivered, 350);
}
