//! Damage that changes no file's size or time is found by the read that meets it.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use sluice::internal::{Filter, Question, Snapshot};
use sluice::{Code, Error};

use crate::harness::CART;
use crate::snapshots::{Disk, archive, build, key, without_download};

/// In the middle of the file with this ending.
fn rot(disk: &Disk, ending: &str) {
    let path = disk.files().into_iter().find(|path| path.to_str().unwrap().ends_with(ending)).unwrap();
    let (bytes, file) = (fs::read(&path).unwrap(), File::options().write(true).open(&path).unwrap());
    let (middle, modified) = (bytes.len() / 2, file.metadata().unwrap().modified().unwrap());
    file.write_all_at(&[bytes[middle] ^ 1], middle as u64).unwrap();
    file.set_modified(modified).unwrap();
}

fn read(snapshot: &Snapshot) -> Result<impl PartialEq + std::fmt::Debug + use<>, Error> {
    Ok((snapshot.text("long.txt")?, snapshot.search(&Question::new(&"discount".into()), &Filter::default(), 9)?))
}

#[tokio::test]
async fn it_fails_that_read_alone_and_is_in_no_later_snapshot() {
    let (long, more) = (" ".repeat(100 << 10), ("more.py", "more"));
    let files = [("cart.py", CART), ("long.txt", &long)];
    for ending in ["text", ".idx", ".term"] {
        let disk = Disk::new();
        let expected = read(&build(&disk.start(), key(1, "a"), archive(&files)).await.unwrap()).unwrap();
        rot(&disk, ending);
        let snapshots = disk.start();
        let opened = without_download(&snapshots, key(1, "a")).await.unwrap();
        assert_eq!(opened.text("cart.py").unwrap().unwrap().text, CART);
        build(&snapshots, key(1, "b"), archive(&[files[0], files[1], more])).await.unwrap();

        assert_eq!(read(&opened).unwrap_err().code, Code::Indexing, "{ending}");
        assert_eq!(read(&build(&snapshots, key(1, "a"), archive(&files)).await.unwrap()).unwrap(), expected);
        assert!(!snapshots.is_held(1, "b"));
    }
}

#[tokio::test]
async fn damaged_attributes_give_no_file_a_wrong_role() {
    let (disk, files) = (Disk::new(), [(".gitattributes", "*.py linguist-generated\n")]);
    build(&disk.start(), key(1, "a"), archive(&files)).await.unwrap();
    rot(&disk, "text");
    assert!(without_download(&disk.start(), key(1, "a")).await.is_err());
}
