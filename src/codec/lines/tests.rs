//! One result from a file, a stream and a request, however the text was saved and wherever reading stopped.

use std::io::Write as _;

use flate2::write::GzEncoder;

use super::*;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

fn rest(mut reader: Reader) -> Vec<(u64, Vec<u8>)> {
    let lines = std::iter::from_fn(|| reader.next_line().unwrap());
    lines.filter(|line| !line.message.is_empty()).map(|line| (line.number, line.message)).collect()
}

#[test]
fn each_way_of_saving_gives_the_same_lines_from_any_position() {
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..60 {
        let (mut text, mut expected) = (String::from("first\n"), vec![(1, b"first".into())]);
        for number in 2..rng.u64(2..12) {
            let message = ["", " \t", "a", " é 🚂 ", "x\ry", "x\r ", &"🚂".repeat(3000)][rng.usize(..7)].to_owned();
            text += &format!("{}{message}{}", ["", "\u{feff}"][rng.usize(..2)], ["\n", "\r\n"][rng.usize(..2)]);
            expected.extend((!message.trim().is_empty()).then(|| (number, message.into_bytes())));
        }
        text += ["", "\u{1a}", "\u{1a}\r\n"][rng.usize(..3)];
        assert!(split(text.as_bytes()).unwrap().eq(expected.iter().map(|(_, message)| message)));
        let (little, (first, second)) = (utf16(&text, u16::to_le_bytes), text.as_bytes().split_at(text.len() / 2));
        let joined = [gzip(first), gzip(second)].concat();
        for file in [gzip(&little), little, utf16(&text, u16::to_be_bytes), joined, text.clone().into()] {
            assert_eq!(rest(Reader::of_stream(Cursor::new(file.clone()), 1 << 20).unwrap()), expected);
            let open = |at| Reader::of_file(Cursor::new(file.clone()), at, 1 << 20).unwrap();
            let (mut reader, done) = (open(Position::default()), rng.u64(..12));
            (0..done).for_each(|_| drop(reader.next_line()));
            assert!(rest(open(reader.position())).iter().eq(expected.iter().filter(|(number, _)| *number > done)));
        }
    }
}

#[test]
fn what_is_doubtful_or_damaged_is_refused_before_its_first_line() {
    let (packed, wide) = (gzip("line\n".repeat(500).as_bytes()), utf16("a\nb\n🚂", u16::to_le_bytes));
    let tar = [&[b'n'; 100][..], &[0; 157], b"ustar\0line\n"].concat();
    for (file, cause) in [
        (&b"first\rsecond\r"[..], "line 1 has carriage returns"),
        (b"first\rsecond\n", "line 1 has carriage returns"),
        (b"\r\nfirst\rsecond\r\n \n\x1a", "line 1 has carriage returns"),
        (b"MSH|1\rPID|1\rMSH|2\rPID|2\r\n", "line 1 has carriage returns"),
        (&gzip(b"first\rsecond"), "line 1 has carriage returns"),
        (&packed[..packed.len() - 3], "damaged gzip"),
        (&packed[..5], "it is damaged gzip"),
        (&gzip(&packed), "compressed twice"),
        (&gzip(&tar), "a tar file"),
        (b"PK\x03\x04\n", "a zip file"),
        (b"BZh91AY&SY\n", "a bzip2 file"),
        (&wide[..wide.len() - 2], "line 3 is damaged UTF-16LE"),
        (&wide[2..], "no byte-order mark"),
        (b"\xff\xfe\0\0a\0\0\0", "UTF-32"),
    ] {
        let from_file = Reader::of_file(Cursor::new(file.to_vec()), Position::default(), 100);
        for error in [from_file, Reader::of_stream(Cursor::new(file.to_vec()), 100)].map(|opened| opened.err().unwrap())
        {
            assert!(
                error.kind() == io::ErrorKind::InvalidData && error.to_string().contains(cause),
                "{cause}: {error}"
            );
        }
        let is_whole_line = cause.contains("carriage returns") && file.is_ascii() && file.contains(&b'\n');
        assert_eq!(split(file).is_ok(), is_whole_line, "{cause}");
    }
}

#[test]
fn carriage_returns_within_a_message_stay_and_a_ctrl_z_between_files_goes() {
    for (file, expected) in [
        (&b"a\rb\n\nc"[..], &[&b"a\rb"[..], b"c"][..]),
        (b"MSH|1\rPID|1\r\n", &[b"MSH|1\rPID|1"]),
        (b"a\r\n\x1ab\x1ac\r\nd\x1a\x1a", &[b"a", b"b\x1ac", b"d"]),
    ] {
        assert_eq!(Vec::from_iter(split(file).unwrap()), expected);
        let read = rest(Reader::of_stream(Cursor::new(file), 100).unwrap());
        assert_eq!(Vec::from_iter(read.into_iter().map(|(_, message)| message)), expected);
    }
}
