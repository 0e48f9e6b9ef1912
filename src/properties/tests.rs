//! Tries each property on seeded mutations of its samples.

use fastrand::Rng;

use super::*;

fn mutated(samples: &[&[u8]], random: &mut Rng) -> Vec<u8> {
    let mut input = samples[random.usize(..samples.len())].to_vec();
    for _ in 0..random.usize(1..4) {
        let other = samples[random.usize(..samples.len())];
        let (at, from) = (random.usize(..=input.len()), random.usize(..other.len()));
        let inserted = match random.u8(..5) {
            0 => vec![random.u8(..)],
            1 => ["é", "😀", "9999999999999999999", "-", "0", " "][random.usize(..6)].into(),
            2 => Vec::new(),
            _ => other[from..other.len().min(from + random.usize(1..9))].into(),
        };
        input.splice(at..input.len().min(at + random.usize(..3)), inserted);
    }
    input
}

fn holds(Property { check, samples }: Property, rounds: usize) {
    for sample in samples {
        assert!(check(sample), "the sample {} is refused", sample.escape_ascii());
    }
    let (mut random, mut accepted) = (Rng::with_seed(15), 0);
    for _ in 0..rounds {
        let input = mutated(samples, &mut random);
        let result = std::panic::catch_unwind(|| check(&input));
        accepted += usize::from(result.unwrap_or_else(|_| panic!("it fails for {}", input.escape_ascii())));
    }
    assert!(accepted > rounds / 100 && accepted < rounds, "{accepted} of {rounds} were accepted");
}

#[test]
fn an_amqp_message_is_kept_as_it_came_or_its_body_becomes_its_bytes_or_json() {
    holds(AMQP, 5000);
}

#[test]
fn what_avro_writes_is_read_back_as_json() {
    holds(AVRO, 2000);
}

#[test]
fn an_envelope_keeps_its_payload_and_takes_an_edit() {
    holds(ENVELOPE, 1500);
}

#[test]
fn a_setting_is_read_or_refused_with_a_message() {
    holds(CONFIG, 400);
}

#[test]
fn a_schedule_fires_in_rising_order() {
    holds(SCHEDULE, 1000);
}

#[test]
fn durations_times_ids_globs_and_statements_mean_the_same_when_written_out_again() {
    holds(WORDS, 2000);
}

#[test]
fn a_path_gives_whole_values_and_its_first_match_first() {
    holds(PATHS, 3000);
}

#[test]
fn a_template_makes_its_format_or_is_refused() {
    holds(TEMPLATES, 1000);
}

#[test]
fn arithmetic_can_be_undone_and_a_time_is_read_as_it_is_written() {
    holds(VALUES, 3000);
}

#[test]
fn amqp_frames_give_the_same_messages_wherever_they_are_cut() {
    holds(FRAMES, 3000);
}

#[test]
fn every_reader_of_lines_gives_the_same_messages() {
    holds(LINES, 1000);
}
