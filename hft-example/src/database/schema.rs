//! Opens a results database, and leaves any other file as it is.

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

pub const VERSION: i32 = 1;
const APPLICATION: [u8; 4] = *b"RPRA";
/// Where SQLite's header has it.
const APPLICATION_AT: usize = 68;
const LONGEST_LOCK: Duration = Duration::from_secs(5);
const NOT_OURS: &str = "it is not a results database of hft-example";

/// Even opening a file with SQLite may write to it, so the header is read first. Doing so later would release its locks.
fn refuse_others(path: &Path) -> Result<()> {
    let mut header = Vec::new();
    match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        found => ensure!(found?.is_file(), NOT_OURS),
    }
    File::open(path)?.take(APPLICATION_AT as u64 + 4).read_to_end(&mut header)?;
    ensure!(header.is_empty() || header.get(APPLICATION_AT..) == Some(&APPLICATION), NOT_OURS);
    Ok(())
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
    refuse_others(path)?;
    // SQLite gives some bare names, such as `:memory:`, a meaning of their own.
    let connection = Connection::open_with_flags(Path::new(".").join(path), flags | OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(LONGEST_LOCK)?;
    Ok(connection)
}

/// 0 if there is no schema yet.
fn version(connection: &Connection) -> Result<i32> {
    let found = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(
        found <= VERSION,
        "its schema has version {found}, and this program knows up to {VERSION}: use a newer one"
    );
    Ok(found)
}

/// With a write-ahead log, a report can be made while a run goes on. SQLite doesn't wait for a writer to make this change.
fn use_a_log(connection: &Connection, mut pause: impl FnMut()) -> rusqlite::Result<()> {
    let start = Instant::now();
    loop {
        match connection.pragma_update(None, "journal_mode", "wal") {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && start.elapsed() < LONGEST_LOCK =>
            {
                pause()
            }
            result => return result,
        }
    }
}

pub fn open_to_write(path: &Path) -> Result<Connection> {
    let mut connection = connect(path, OpenFlags::SQLITE_OPEN_CREATE)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if version(&transaction)? == 0 {
        transaction.pragma_update(None, "application_id", i32::from_be_bytes(APPLICATION))?;
        transaction.pragma_update(None, "user_version", VERSION)?;
        transaction.execute_batch(include_str!("schema.sql"))?;
    }
    transaction.commit()?;
    use_a_log(&connection, || thread::sleep(Duration::from_millis(5)))?;
    connection.pragma_update(None, "synchronous", "normal")?;
    Ok(connection)
}

pub fn open_to_read(path: &Path) -> Result<Connection> {
    path.metadata().context("there is no such database")?;
    let mut connection = connect(path, OpenFlags::empty())?;
    // A reader makes a log beside the file. Where it can't, and there is none, the file holds all and has no writer.
    let found =
        version(&connection).err().and_then(|error| error.downcast::<rusqlite::Error>().ok()?.sqlite_error_code());
    let whole = std::path::absolute(path)?.to_string_lossy().into_owned();
    if matches!(found, Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen))
        && !Path::new(&format!("{whole}-wal")).exists()
    {
        let address = format!("file:{}?immutable=1", whole.replace('%', "%25").replace('?', "%3f").replace('#', "%23"));
        connection =
            Connection::open_with_flags(address, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?;
    }
    connection.pragma_update(None, "query_only", true)?;
    ensure!(version(&connection)? > 0, NOT_OURS);
    Ok(connection)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_runs_can_start_on_a_new_file_at_once() {
        let folder = tempfile::tempdir().unwrap();
        let [ours, other] = [(); 2].map(|()| Connection::open(folder.path().join("new.db")).unwrap());
        other.execute_batch("CREATE TABLE t (x); BEGIN IMMEDIATE").unwrap();
        use_a_log(&ours, || other.execute_batch("COMMIT").unwrap()).unwrap();
        assert_eq!(ours.pragma_query_value(None, "journal_mode", |row| row.get(0)), Ok("wal".to_owned()));
    }
}
