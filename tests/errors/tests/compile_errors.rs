//! One case for each message. `TRYBUILD=overwrite` rewrites what is expected.

#[test]
fn compile_errors() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
