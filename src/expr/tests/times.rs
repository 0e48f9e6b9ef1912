//! Times in every spelling that systems send, and what the record itself tells.

use super::*;
use crate::model::Timestamp;

#[test]
fn times_are_read_moved_and_written_without_guessing_a_zone_or_a_unit() {
    values(
        r#"{"ms": 1896076800250, "null": null}"#,
        r#"
        [timestamp, partition, offset, timestamp | epoch('ms'), timestamp | epoch] => ["2030-01-31T08:00:00.250Z",2,7,1896076800250,1896076800]
        json.ms | parse_time(unit='ms') == timestamp => true
        [-0.5 | parse_time(unit='s'), '1' | parse_time(unit='ns')] => ["1969-12-31T23:59:59.500Z","1970-01-01T00:00:00.000000001Z"]
        ['2030-01-31 09:00:00+01', '2030-01-31t08:00z', '20300131T090000+0100', '2030-01-31 03:00:00.0 -05:00'] | map('epoch') | unique | list => [1896076800]
        ['2030-01-31', '20300131', ' 2030-01-31T00:00 '] | map('format_time', '%d.%m.%y') | unique | list => ["31.01.30"]
        '15.07.2030 12:00' | parse_time('%d.%m.%Y %H:%M', zone='europe/berlin') => "2030-07-15T12:00:00+02:00"
        '1/31/2030 8:05 PM' | parse_time('%m/%d/%Y %I:%M %p') => "2030-01-31T20:05:00"
        '/Date(1896076800)/' | parse_time('/Date(%s)/') => "2030-01-31T08:00:00Z"
        '2030-01-31T09:00:00+01:00' | parse_time(zone='Asia/Tokyo') | format_time(zone='UTC') => "2030-01-31T08:00:00Z"
        timestamp | format_time('%F %T %Z', zone='America/New_York') => "2030-01-31 03:00:00 EST"
        [timestamp | add_time('-1d 30m'), timestamp > '2030-01-31T08:30:00+01:00'] => ["2030-01-30T07:30:00.250Z",true]
        ['2030-01-31T09:00:00+02:00', '2030-01-31T08:00:00Z'] | map('parse_time') | max => "2030-01-31T08:00:00Z"
        json.ms | parse_time => held: only with its unit
        json.ms | parse_time(unit='s') => held: check its unit
        '2030-01-31 08:00' | epoch => held: has no offset
        '2030-01-31 08:00' | format_time('%s') => held: has no offset
        '2030-01-31 08:00' | format_time('%z') => held: has no offset
        '2030-01-31 08:00' | format_time(zone='UTC') => held: has no offset
        timestamp > '2030-01-31' => held: has no offset
        timestamp > 5 => held: only with its unit
        '2030-03-31 02:30' | parse_time(zone='Europe/Berlin') => held: does not exist
        '2030-10-27 02:30' | parse_time(zone='Europe/Berlin') => held: occurs twice
        '2030-02-30' | parse_time => held: not a time
        '01/02/2030' | parse_time => held: give parse_time its format
        '2030131' | parse_time => held: not a time
        '31.01.30' | parse_time('%d.%m.%Y') => held: four digits
        '2030-01-31 08:00 CST' | parse_time('%F %R %Z') => held: zones share abbreviations
        timestamp | format_time(zone=json.null) => held: null
        "#,
    );
}

#[test]
fn now_is_the_time_of_the_evaluation() {
    let before = Timestamp::now();
    let Ok(Scalar::Integer(now)) = value("now() | epoch('ms')", "") else { panic!() };
    assert!((before..=Timestamp::now()).contains(&Timestamp(now)));
}

#[test]
fn a_wrong_zone_format_unit_or_duration_is_found_before_any_message() {
    table(
        "format_time(zone='Berlin') => held: not a time zone
         format_time('dd.MM.yyyy') => held: format looks like
         format_time('%F', tz='UTC') => held: has no `tz`
         parse_time('%Q') => held: format looks like
         epoch('millis') => held: a unit is
         add_time('soon') => held: a duration looks like
         strftime('%F') => held: use `format_time`",
        |filter| check(Syntax::Expression, &format!("timestamp | {filter}")).map(|()| String::new()),
    );
}
