//! The file itself: opening it, making it, and never writing over another's.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use redb::{CompactionMode, Database, DatabaseError, Error};
use tempfile::NamedTempFile;

/// The counters are in memory anyway, so this holds little more than the trees' upper pages.
const CACHE_BYTES: usize = 4 << 20;
/// How long a start waits for a process or a limiter that is on its way out.
const WAIT_FOR_LOCK: Duration = Duration::from_secs(1);
const MOST_LINKS: usize = 8;

/// Each text goes on from "the state file PATH".
pub(in crate::store) enum OpenError {
    /// Nothing is wrong with what it holds, if it exists.
    Unwritable(String),
    Unusable(String),
}

impl OpenError {
    pub(super) fn damaged(cause: impl std::fmt::Display) -> Self {
        Self::Unusable(format!(
            "is damaged, or is no state file ({cause}); move it away to start afresh, and then \
             `penstock import` your last export"
        ))
    }
}

impl<E: Into<Error>> From<E> for OpenError {
    fn from(error: E) -> Self {
        use ErrorKind::*;
        match error.into() {
            Error::DatabaseAlreadyOpen | Error::LockProtocolMismatch => Self::Unusable(
                "is locked by another process or limiter; stop that one, give each its own \
                 store.state_file, or share their counters through store.url"
                    .to_owned(),
            ),
            Error::Io(cause) => match cause.kind() {
                PermissionDenied | ReadOnlyFilesystem | StorageFull | QuotaExceeded
                | FileTooLarge | NotFound | NotADirectory => Self::unwritable(&cause),
                InvalidData | UnexpectedEof => Self::damaged(cause),
                _ => Self::Unusable(format!("can't be opened: {cause}")),
            },
            cause => Self::damaged(cause),
        }
    }
}

impl OpenError {
    fn unwritable(cause: &io::Error) -> Self {
        Self::Unwritable(format!("can't be written: {cause}"))
    }
}

pub(super) struct DatabaseFile {
    path: PathBuf,
    /// Of the file that this process has loaded or made.
    identity: Option<FileIdentity>,
    database: Option<Database>,
}

impl DatabaseFile {
    /// Opens the file, or makes sure that it could be made.
    pub(super) fn open(path: &Path) -> Result<Self, OpenError> {
        // The application may change its working directory.
        let path = &behind_links(std::path::absolute(path)?);
        let mut file = Self { path: path.clone(), identity: None, database: None };
        match path.metadata() {
            Ok(found) if found.is_file() => {
                #[cfg(unix)]
                if found.len() == 0 {
                    // It was made to be mounted, and may be another user's.
                    let private = std::os::unix::fs::PermissionsExt::from_mode(0o600);
                    let _ = std::fs::set_permissions(path, private);
                }
                file.identity = Some(identity(&found));
                file.database = Some(open_when_free(path).map_err(|error| match error.into() {
                    // To start without what it holds would lift every ban.
                    Error::Io(cause) if found.len() > 0 && is_forbidden(&cause) => {
                        OpenError::Unusable(format!(
                            "can't be opened for writing ({cause}); give it to the user that \
                             Penstock runs as, or move it away to start afresh"
                        ))
                    }
                    error => error.into(),
                })?);
            }
            Ok(_) => {
                return Err(OpenError::Unusable("is not a file; name one in a folder".to_owned()));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let probe = tempfile::tempfile_in(file.folder()).and_then(|mut it| it.write(&[0]));
                probe.map_err(|cause| OpenError::unwritable(&cause))?;
            }
            Err(error) => return Err(error.into()),
        }
        Ok(file)
    }

    pub(super) fn database(&self) -> Option<&Database> {
        self.database.as_ref()
    }

    /// Whether the path leads to this process's file. Another file there is an error.
    pub(super) fn exists(&mut self) -> Result<bool, Error> {
        match self.path.metadata() {
            Ok(found) if self.identity == Some(identity(&found)) => Ok(true),
            Ok(_) => Err(io::Error::other(
                "it has been made or replaced by another process; give each its own \
                 store.state_file, or restart to load this one",
            )
            .into()),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                (self.identity, self.database) = (None, None);
                Ok(false)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// After a failure, redb takes no more writes until the file is opened again.
    pub(super) fn ready(&mut self, has_failed: bool) -> Result<&Database, Error> {
        let database = match (self.database.take().filter(|_| !has_failed), self.identity) {
            (Some(database), _) => database,
            (None, Some(_)) => builder().create(&self.path)?,
            (None, None) => self.create()?,
        };
        Ok(self.database.insert(database))
    }

    /// Under another name at first, so that a crash leaves no half of a file in the way.
    fn create(&mut self) -> Result<Database, Error> {
        let draft = NamedTempFile::with_prefix_in(".penstock-", self.folder())?;
        let database = builder().create(draft.path())?;
        let file = draft.persist_noclobber(&self.path).map_err(|failure| failure.error)?;
        self.identity = Some(identity(&file.metadata()?));
        if cfg!(unix) {
            File::open(self.folder())?.sync_all()?;
        }
        Ok(database)
    }

    /// Gives space back to the disk where the file is far larger than the bytes that it holds.
    pub(super) fn shrink_towards(&mut self, bytes: usize) -> Result<(), Error> {
        let is_sparse = self.path.metadata()?.len() > 8 * bytes as u64 + (1 << 20);
        if let Some(database) = self.database.as_mut().filter(|_| is_sparse) {
            database.compact(CompactionMode::Balanced)?;
        }
        Ok(())
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

/// Unlike `canonicalize`, it follows a link to a file that is yet to be made.
fn behind_links(path: PathBuf) -> PathBuf {
    let follow = |link: PathBuf, _| match link.read_link() {
        Ok(target) => link.with_file_name(target),
        Err(_) => link,
    };
    (0..MOST_LINKS).fold(path, follow)
}

fn builder() -> redb::Builder {
    let mut builder = Database::builder();
    builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
    builder
}

fn is_forbidden(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)
}

fn open_when_free(path: &Path) -> Result<Database, DatabaseError> {
    let started = Instant::now();
    loop {
        match builder().create(path) {
            Err(DatabaseError::DatabaseAlreadyOpen) if started.elapsed() < WAIT_FOR_LOCK => {
                std::thread::sleep(Duration::from_millis(20));
            }
            result => return result,
        }
    }
}

/// Tells a file from one that has taken its place.
type FileIdentity = u64;

#[cfg(unix)]
fn identity(file: &Metadata) -> FileIdentity {
    std::os::unix::fs::MetadataExt::ino(file)
}

#[cfg(not(unix))]
fn identity(_: &Metadata) -> FileIdentity {
    0
}
