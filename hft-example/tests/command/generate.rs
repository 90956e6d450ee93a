use crate::support::run;

#[test]
fn a_seed_fixes_the_feed() {
    let feed = |seed| run(&format!("generate --quotes 100 --distribution nasdaq --seed {seed}"), "").out;
    assert_eq!(feed(7).lines().count(), 101);
    assert!(feed(7) == feed(7) && feed(7) != feed(8));
}

#[test]
fn the_busiest_symbol_has_its_share() {
    for (args, share) in
        [("--symbols 10", 0.1), ("--distribution nasdaq", 0.029), ("--distribution skewed", 0.2), ("--hot 0.8", 0.8)]
    {
        let count = run(&format!("generate --quotes 40000 {args}"), "").out.matches(",AAAA,").count();
        assert!((count as f64 / 40_000.0 / share - 1.0).abs() < 0.1, "{args}: {count}");
    }
}

#[test]
fn bad_options_are_refused() {
    for (args, expected) in [
        ("generate --quotes 1 --hot 80", "a share from 0 to 1"),
        ("generate --quotes 1 --hot 0.5 --distribution nasdaq", "--hot goes with"),
        ("generate --quotes 1 --symbols 0", "--symbols"),
        ("run - --window 0", "--window"),
        ("run - --slide 0", "--slide"),
        ("run - --horizon 5", "with its unit"),
        ("run - --horizon -1s", "0 or more"),
    ] {
        let outcome = run(args, "");
        assert!(!outcome.succeeded && outcome.said.contains(expected), "{args}: {outcome:?}");
    }
}
