use std::path::PathBuf;

use futures::executor::block_on;
use proptest::prelude::*;
use proptest::sample::Index;
use tempfile::TempDir;

use super::*;

struct Fixture {
    dir: TempDir,
    health: Health,
    log: Arc<Log>,
}

impl Fixture {
    fn new() -> Self {
        let (dir, health) = (TempDir::new().unwrap(), Health::default());
        Self { log: Log::open(dir.path(), health.clone()).unwrap(), dir, health }
    }

    fn reopen(&mut self) {
        self.log = Log::open(self.dir.path(), self.health.clone()).unwrap();
    }

    fn append(&self, entry: &Entry) -> Position {
        block_on(self.log.append(entry.clone())).unwrap()
    }

    fn entries_from(&self, mut from: Position) -> Vec<Entry> {
        let mut entries = Vec::new();
        while let records @ [.., (_, end)] = &self.log.read(from).unwrap()[..] {
            entries.extend(records.iter().map(|(record, _)| record.entry.clone()));
            from = *end;
        }
        entries
    }

    fn segment(&self, base: Position) -> PathBuf {
        self.log.segments.path(base.0)
    }

    fn edit_first_segment(&self, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = std::fs::read(self.segment(Position(0))).unwrap();
        edit(&mut bytes);
        std::fs::write(self.segment(Position(0)), bytes).unwrap();
    }

    fn reports_damage(&self) -> bool {
        self.health.problems().contains_key("log damage")
    }
}

fn spans(request: impl Into<bytes::Bytes>) -> Entry {
    Entry::Spans { application: "shop".into(), imported: false, request: request.into() }
}

fn entry() -> impl Strategy<Value = Entry> {
    let spans = (".{0,8}", any::<bool>(), prop::collection::vec(any::<u8>(), 0..300)).prop_map(
        |(application, imported, request)| Entry::Spans {
            application: application.into(),
            imported,
            request: request.into(),
        },
    );
    prop_oneof![4 => spans, 1 => Just(Entry::Tick), 1 => Just(Entry::Started), 1 => ".*".prop_map(Entry::Configured)]
}

proptest! {
    #![proptest_config(crate::otlp::tests::seeded(64))]

    #[test]
    fn reading_from_any_position_gives_what_was_appended_after_it(
        steps in prop::collection::vec((entry(), prop::bool::weighted(0.2)), 1..10),
    ) {
        let mut fixture = Fixture::new();
        let mut positions = vec![Position(0)];
        for (entry, reopen) in &steps {
            positions.push(fixture.append(entry));
            if *reopen {
                fixture.reopen();
            }
        }
        for (index, from) in positions.into_iter().enumerate() {
            let rest: Vec<_> = steps[index..].iter().map(|(entry, _)| entry.clone()).collect();
            prop_assert_eq!(fixture.entries_from(from), rest);
        }
        prop_assert!(fixture.health.problems().is_empty());
    }

    #[test]
    fn damage_costs_only_the_records_that_it_touches_and_is_reported(
        entries in prop::collection::vec(entry(), 1..8),
        place: Index,
        noise in prop::collection::vec(1..=255u8, 1..100),
    ) {
        let mut fixture = Fixture::new();
        let ends: Vec<_> = entries.iter().map(|entry| fixture.append(entry).0 as usize).collect();
        let start = 8 + place.index(ends[ends.len() - 1] - 8);
        fixture.edit_first_segment(|bytes| bytes[start..].iter_mut().zip(&noise).for_each(|(byte, flip)| *byte ^= flip));
        fixture.reopen();

        let extents = std::iter::once(&8).chain(&ends).zip(&ends);
        let untouched = entries.iter().zip(extents).filter(|(_, (from, to))| **to <= start || **from >= start + noise.len());
        let untouched: Vec<_> = untouched.map(|(entry, _)| entry.clone()).collect();
        prop_assert_eq!(fixture.entries_from(Position(0)), untouched);
        prop_assert!(fixture.reports_damage());
    }

    #[test]
    fn a_write_cut_short_anywhere_leaves_the_records_before_and_after_it(
        entries in prop::collection::vec(entry(), 1..6),
        place: Index,
    ) {
        let mut fixture = Fixture::new();
        let ends: Vec<_> = entries.iter().map(|entry| fixture.append(entry).0 as usize).collect();
        let cut = place.index(ends[ends.len() - 1]);
        fixture.edit_first_segment(|bytes| bytes.truncate(cut));
        fixture.reopen();
        fixture.append(&spans("after"));

        let mut expected = entries[..ends.iter().filter(|end| **end <= cut).count()].to_vec();
        expected.push(spans("after"));
        prop_assert_eq!(fixture.entries_from(Position(0)), expected);
        prop_assert!(!fixture.reports_damage());
    }
}

#[test]
fn concurrent_appends_each_get_the_position_of_their_own_record() {
    let fixture = Fixture::new();
    let entries: Vec<_> = (0..2000).map(|number| spans(number.to_string())).collect();
    let ends = block_on(futures::future::try_join_all(entries.iter().map(|entry| fixture.log.append(entry.clone()))));
    let read = fixture.log.read(Position(0)).unwrap();
    for (entry, end) in entries.iter().zip(ends.unwrap()) {
        assert_eq!(&read.iter().find(|(_, after)| *after == end).unwrap().0.entry, entry);
    }
}

#[test]
fn a_full_segment_is_removed_only_once_all_of_it_is_released() {
    let mut fixture = Fixture::new();
    let large = spans(vec![7; 33 << 20]);
    let first_end = fixture.append(&large);
    let end = fixture.append(&Entry::Tick);
    fixture.log.release(Position(first_end.0 - 1)).unwrap();
    assert!(fixture.entries_from(Position(0)) == [large, Entry::Tick]);

    fixture.log.release(end).unwrap();
    assert!(!fixture.segment(Position(0)).exists());
    fixture.reopen();
    assert_eq!((fixture.log.end(), fixture.entries_from(first_end)), (end, vec![Entry::Tick]));
}

#[test]
fn a_missing_segment_is_reported_until_its_marker_is_removed() {
    let mut fixture = Fixture::new();
    let ends = ["first", "second", "third"].map(|text| {
        fixture.reopen();
        fixture.append(&spans(text))
    });
    std::fs::remove_file(fixture.segment(ends[0])).unwrap();
    fixture.reopen();
    assert_eq!(fixture.entries_from(Position(0)), [spans("first"), spans("third")]);
    assert!(fixture.reports_damage());

    std::fs::remove_dir_all(fixture.dir.path().join("log/damaged")).unwrap();
    fixture.log.review_damage();
    assert!(!fixture.reports_damage());
}

#[test]
fn new_records_come_after_the_checkpoint_even_when_the_log_is_gone() {
    let mut fixture = Fixture::new();
    let checkpoint = fixture.append(&spans(vec![1; 1000]));
    std::fs::remove_dir_all(fixture.dir.path().join("log")).unwrap();
    fixture.reopen();
    fixture.log.consumed(checkpoint);
    fixture.append(&spans("new"));
    assert_eq!(fixture.entries_from(checkpoint), [spans("new")]);
    assert!(fixture.reports_damage());
}
