//! Data in files: the client's, a site's, and saved references to those.

use std::fs;

use ninf_runtime::ErrorKind::Argument;
use ninf_runtime::ndarray::{Array2, array};
use ninf_runtime::{Complex64, Value};

use crate::routines::*;
use crate::*;

fn raw(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|it| it.to_le_bytes()).collect()
}

#[test]
fn a_file_is_read_on_the_side_where_it_is() {
    let (site, folder) = (site(), Folder::new());
    let (pool, values) = (site.pool(2).unwrap(), Vec::from_iter(0..200_000));
    let npy = npy("<u8", false, "200000,", &raw(&values));
    for path in [
        folder.file("x.bin", raw(&values)),
        folder.file("x.npy", npy),
    ] {
        let sources = [
            DataHandle::from_file(&path).unwrap(),
            DataHandle::on_site(&site, &path),
        ];
        for (mut x, sent) in sources.into_iter().zip([1_600_000, 0]) {
            assert_eq!(
                total::remote(&pool, &x).call().unwrap().0,
                values.iter().sum::<u64>()
            );
            add::remote(&pool, &mut x, 1).call().unwrap();
            assert_eq!(x.fetch::<Vec<u64>>().unwrap()[..2], [1, 2]);
            assert_eq!(x.info().traffic.sent, sent);
        }
    }
    assert_eq!(folder.bytes("x.bin"), raw(&values));
}

#[test]
fn a_fortran_ordered_file_gives_the_same_array() {
    let (site, folder) = (site(), Folder::new());
    let path = folder.file("f.npy", npy("<u8", true, "2, 3", &raw(&[1, 4, 2, 5, 3, 6])));
    for x in [
        DataHandle::<Value>::from_file(&path).unwrap(),
        DataHandle::on_site(&site, &path),
    ] {
        assert_eq!(
            x.fetch::<Array2<u64>>().unwrap(),
            array![[1, 2, 3], [4, 5, 6]]
        );
    }
}

#[test]
fn an_unusable_file_is_named_with_its_cause() {
    let (site, folder) = (site(), Folder::new());
    let worker = site.handle().unwrap();
    let one = |dtype, shape| npy(dtype, false, shape, &raw(&[1]));
    for (name, content, cause) in [
        ("a.npy", one(">u8", "1,"), "big-endian"),
        ("b.npy", one("<f8", "1,"), "it has double"),
        ("c.npy", one("|O", "1,"), "`|O`"),
        ("d.npy", one("[('a', '<u8')]", "1,"), "records"),
        ("e.npy", one("<u8", "3,"), "takes 24 bytes, but it has 8"),
        (
            "f.npy",
            npy("<u8", false, "9999999999, 9999999999", &raw(&[])),
            "overflows",
        ),
        ("g.npy", b"1,2,3,4\n".to_vec(), "numpy.save"),
        ("h.csv", b"1,2,3,4\n".to_vec(), "stands for text"),
        ("h.bin", vec![0; 9], "9 bytes"),
    ] {
        let path = folder.file(name, content);
        fails(
            DataHandle::<u64>::from_file(&path),
            ErrorKind::File,
            &[name, cause],
        );
        let x = DataHandle::on_site(&site, &path);
        fails(
            total::remote(&worker, &x).call(),
            ErrorKind::File,
            &["total", name, cause],
        );
    }
    let (pool, early) = (
        site.pool(1).unwrap(),
        DataHandle::on_site(&site, folder.path("late")),
    );
    let path = folder.file("late", raw(&[7; LEN]));
    fails(
        total::remote(&pool, &early).call(),
        ErrorKind::File,
        &["total", "late"],
    );
    let x = DataHandle::on_site(&site, &path);
    let y = DataHandle::from_file(path).unwrap();
    assert_eq!(total::remote(&pool, &x).call().unwrap().0, 7 * LEN as u64);
    folder.file("late", raw(&[8; 2 * LEN]));
    for handle in [&x, &y] {
        fails(
            total::remote(&pool, handle).call(),
            ErrorKind::File,
            &["has changed"],
        );
    }
}

#[test]
fn a_file_that_changes_before_its_first_use_is_refused_however_soon() {
    let (site, folder) = (site(), Folder::new());
    let pool = site.pool(1).unwrap();
    for _ in 0..20 {
        let path = folder.file("x.bin", raw(&[1; LEN]));
        let handles = [
            DataHandle::on_site(&site, &path),
            DataHandle::from_file(&path).unwrap(),
        ];
        folder.file("x.bin", raw(&[2; LEN]));
        for x in handles {
            fails(
                total::remote(&pool, &x).call(),
                ErrorKind::File,
                &["has changed"],
            );
        }
    }
}

#[test]
fn a_file_that_changes_under_a_routine_fails_its_call_and_leaves_its_slice_alone() {
    let (site, folder) = (site(), Folder::new());
    // It is big enough to be mapped.
    let path = folder.file("x.bin", raw(&vec![1; 1 << 18]));
    let (worker, x) = (site.handle().unwrap(), DataHandle::on_site(&site, &path));
    let call = note_last::remote(&worker, &x, folder.at("gate"))
        .submit()
        .unwrap();
    started(&folder, "gate");
    folder.file("x.bin", raw(&vec![2; 1 << 18]));
    folder.file("gate", "");
    fails(call.wait(), ErrorKind::File, &["x.bin", "has changed"]);
    assert_eq!(folder.read("gate.last"), "1");
}

#[test]
fn a_file_handle_stands_for_a_filename_in_any_mode() {
    let (pool, folder) = (site().pool(2).unwrap(), Folder::new());
    let from = DataHandle::<PathBuf>::new(folder.file("from", "ab")).unwrap();
    let mut to = DataHandle::<PathBuf>::from_file(folder.file("to.csv", "")).unwrap();
    let (mut note, mut versions) = (DataHandle::<PathBuf>::empty(), Vec::new());
    for _ in 0..3 {
        native::append::remote(&pool, &from, &mut to, &mut note)
            .defer()
            .unwrap();
        native::append::remote(&pool, &note, &mut to, folder.path("note"))
            .call()
            .unwrap();
        versions.push(to.clone());
    }
    assert_eq!(versions[0].fetch::<Vec<u8>>().unwrap(), b"ab.csv");
    to.fetch_to(folder.path("result")).unwrap();
    assert_eq!(folder.read("result"), "ab.csv".repeat(3));
    assert_eq!(
        (&*folder.read("to.csv"), &*folder.read("note")),
        ("", ".csv")
    );
}

#[test]
fn a_result_is_written_on_its_site_and_found_by_another_client() {
    let (site, folder) = (site(), Folder::new());
    let (x, _) = filled::remote(&site.pool(1).unwrap(), LEN, 9)
        .defer()
        .unwrap();
    fails(x.save(folder.path("x.ref")), Argument, &["`store`"]);
    fails(
        x.store(&site, folder.path("no/x")),
        ErrorKind::File,
        &["no/x"],
    );
    x.store(&site, folder.path("x.npy"))
        .unwrap()
        .save(folder.path("x.ref"))
        .unwrap();
    assert_eq!(x.info().traffic.fetched, 0);
    drop((x, site));

    let client = ninf_runtime::init().unwrap();
    let x = DataHandle::<u64>::load(&client, folder.path("x.ref")).unwrap();
    let worker = client.site("local").unwrap().handle().unwrap();
    assert_eq!(total::remote(&worker, &x).call().unwrap().0, 9 * LEN as u64);
    assert_eq!(worker.traffic().sent, 0);
    let other = site_with("").handle().unwrap();
    assert_eq!(total::remote(&other, &x).call().unwrap().0, 9 * LEN as u64);
    let wrong = DataHandle::<f32>::load(&client, folder.path("x.ref"));
    fails(wrong, Argument, &["x.ref", "float"]);
}

#[test]
fn the_clients_data_is_written_in_either_format_on_either_side() {
    let (site, folder) = (site(), Folder::new());
    let values = Array2::from_shape_fn((5, 7), |(i, j)| Complex64::new(i as f64, j as f64));
    let x = DataHandle::new(&values).unwrap();
    x.fetch_to(folder.path("x.npy")).unwrap();
    let stored = x.store(&site, folder.path("x.raw")).unwrap();
    assert_eq!(folder.bytes("x.npy")[128..], folder.bytes("x.raw"));
    for x in [DataHandle::from_file(folder.path("x.npy")).unwrap(), stored] {
        assert_eq!(x.fetch::<Array2<Complex64>>().unwrap(), values);
    }
}

/// Every later release must read this text.
const VERSION_1: &str = r#"{"ninf_data":1,"site":"local","path":"PATH","element":"u64","shape":[2,2],"file_bytes":32,"modified":[1000,5]}"#;

#[test]
fn a_reference_of_version_1_is_read_however_it_was_saved() {
    let (client, folder) = (ninf_runtime::init().unwrap(), Folder::new());
    let path = folder.file("x.raw", raw(&[1, 2, 3, 4]));
    let time = std::time::UNIX_EPOCH + Duration::new(1000, 5);
    fs::File::open(&path).unwrap().set_modified(time).unwrap();
    let text = VERSION_1.replace("PATH", &folder.at("x.raw"));
    let load = |text: &[u8]| DataHandle::<u64>::load(&client, folder.file("x.ref", text));
    let edited = format!("\u{feff}\r\n{}\r\n", text.replace(',', ",\r\n"));
    for text in [&text, &edited] {
        let x = load(text.as_bytes()).unwrap();
        assert_eq!(x.fetch::<Array2<u64>>().unwrap(), array![[1, 2], [3, 4]]);
    }
    let x = DataHandle::<u64>::on_site(&client.site("local").unwrap(), &path);
    x.with_shape(&[2, 2])
        .unwrap()
        .save(folder.path("again"))
        .unwrap();
    assert_eq!(folder.read("again").trim(), text);

    fails(
        load(text.replace(":1,", ":2,").as_bytes()),
        ErrorKind::File,
        &["x.ref", "version 2"],
    );
    fails(
        load(&text.as_bytes()[..40]),
        ErrorKind::File,
        &["not a saved data handle"],
    );
    fails(load(b"\xff\xfe{\0"), ErrorKind::File, &["UTF-16"]);
    folder.file("x.raw", raw(&[5, 6, 7, 8]));
    fails(
        load(text.as_bytes()).unwrap().fetch::<Value>(),
        ErrorKind::File,
        &["has changed"],
    );
}

#[test]
fn a_slip_of_the_name_destroys_no_file() {
    let (site, folder, x) = (site(), Folder::new(), ones());
    let archive = folder.file("keep.npz", "PK");
    fails(x.fetch_to(&archive), Argument, &["archive"]);
    fails(x.store(&site, &archive), Argument, &["archive"]);
    assert_eq!(folder.read("keep.npz"), "PK");
    let stored = x.store(&site, folder.path("x.bin")).unwrap();
    fails(stored.save(folder.path("x.bin")), Argument, &["reference"]);
    assert_eq!(level(&stored), 1);
}
