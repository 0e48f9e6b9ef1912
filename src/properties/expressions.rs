//! Paths, templates, numbers and times. Each has what is typed on the first line, and the payload after it.

use super::{Property, two_parts};
use crate::expr::properties;

fn in_text(input: &[u8], check: fn(&str, &str) -> bool) -> bool {
    let (first, rest) = two_parts(input);
    check(first, &String::from_utf8_lossy(rest))
}

pub const PATHS: Property = Property {
    check: |input| in_text(input, properties::json_path) | in_text(input, properties::xml_path),
    samples: &[
        b"$..a[-1:0:-1, *]['b\\u00e9']\n{\"a\": [1, {\"b\xc3\xa9\": 2.50}]}",
        b"$[?@.a >= 1e0 && !(length(@.b) == count(@.*)) || match(@.b, '[a-c].')]\n[{\"a\": 1, \"b\": \"ax\"}, null]",
        b"//b[@t='x'][2]/{u}c/@d\n<a xmlns:p='u'><b t='x'/><b t='x'><p:c d='1'>&amp;</p:c></b></a>",
        b"/a/*[b=\"1\"]/text()\n<Envelope><Body><a><c><b><![CDATA[1]]></b></c></a></Body></Envelope>",
    ],
};

pub const TEMPLATES: Property = Property {
    check: |input| {
        let (source, payload) = two_parts(input);
        properties::template(source, payload)
    },
    samples: &[
        b"[{{ json.a * 1.5 }}, \"{{ json.b | default('x') }}\", {{ '%05.1f' | format(json.a) }}]\n{\"a\": 2.0, \"b\": null}",
        b"{% for v in json | sort %}\"{{ v }}\";a{{ v[1:] | upper }},{% endfor %}\n[\"a,\\\"\", \"b\"]",
        b"<?xml version='1.0' encoding='latin1'?><a b='{{ xml('/c') }}'>{{ body | safe }}</a>\n<?xml version='1.0'?><c>\xe2\x82\xac</c>",
        b"json | map('float') | sum / 3 > 1 and 'a' not in json\n[1, \"2.5\"]",
        b"json | b64decode | parse_json | parse_time(unit='ms') | add_time('1h') | format_time('%F %z')\n\"MTI=\"",
    ],
};

pub const VALUES: Property = Property {
    check: |input| in_text(input, properties::numbers) | in_text(input, properties::time),
    samples: &[
        b"-10.50\n3",
        b"1.5e-7\n+.25E3",
        b"2030-01-31T08:00:00.25+01:00",
        b"31.10.2030 2:30 PM -0500\n%d.%m.%Y %I:%M %p %z",
    ],
};
