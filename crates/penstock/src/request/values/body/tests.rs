use http::HeaderMap;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::field;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data; boundary=XX";

/// The values, `absent`, or the status of the refusal.
fn outcome(headers: &[(&'static str, &str)], query: &str, body: &[u8], name: &str) -> String {
    let headers: HeaderMap = headers
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
        .collect();
    match field(&headers, query, body, name) {
        Ok(values) if values.is_empty() => "absent".to_owned(),
        Ok(values) => values.into_iter().map(|(_, value)| value).collect::<Vec<_>>().join(" & "),
        Err(error) => error.status.as_str().to_owned(),
    }
}

#[track_caller]
fn assert_reads(content_type: &str, name: &str, cases: &[(&str, &str)]) {
    for (body, expected) in cases {
        let read = outcome(&[("content-type", content_type)], "", body.as_bytes(), name);
        assert_eq!(read, *expected, "{body:?} as {content_type}");
    }
}

/// A body of parts, each given as its headers and its content.
fn multipart(parts: &[(&str, &str)]) -> String {
    let parts = parts.iter().map(|(head, content)| format!("--XX\r\n{head}\r\n\r\n{content}\r\n"));
    parts.collect::<String>() + "--XX--\r\n"
}

#[test]
fn json_is_read_under_every_spelling_of_the_name() {
    let cases = [
        (r#"{"email":"a","password":"&email=b"}"#, "a"),
        (r#"{"\u0065mail":"\u0061"}"#, "a"),
        (r#"{"EMAIL":"a"}"#, "a"),
        (r#"{"email":"a","email":"a"}"#, "a"),
        (r#"{"email":"a","email":null}"#, "a"),
        (r#"{"__proto__":{"email":"a"}}"#, "a"),
        ("\u{feff} {\"email\":\"a\"}\n", "a"),
        (r#"{"email":42}"#, "42"),
        (r#"{"email":""}"#, "absent"),
        (r#"{"":1,"emails":[1.5],"other":{"email":"a"}}"#, "absent"),
        ("", "absent"),
    ];
    assert_reads(JSON, "email", &cases);
    assert_reads(JSON, "user_key", &[("{\"u\u{17f}er_\u{212a}ey\":\"a\"}", "a")]);
}

#[test]
fn json_that_applications_read_differently_is_refused() {
    let bodies = [
        r#"{"email":"a","email":"b"}"#,
        r#"{"email":"a","Email":"b"}"#,
        r#"{"email":"","email":"b"}"#,
        r#"{"email":["a"]}"#,
        r#"{"email":{"$ne":null}}"#,
        r#"{"email":true}"#,
        r#"{"email":4.2e1}"#,
        r#"{"email":"a\u0000b"}"#,
        r#"{"email":"a\ud800"}"#,
        r#"[{"email":"a","email":"b"}]"#,
        r#"[[{"email":"a"}]]"#,
        r#"[{"email":"a"}] trailing"#,
        r#"{"email":"a"} trailing"#,
        r#"{"email":"a","pad":NaN}"#,
        r#"/**/{"email":"a"}"#,
        "email=a",
    ];
    assert_reads(JSON, "email", &bodies.map(|body| (body, "400")));
}

#[test]
fn each_element_of_an_array_is_read() {
    let batch = |length| format!("[{}]", vec![r#"{"email":"a"}"#; length].join(","));
    let cases = [
        (r#" [ {"email":"a"}, 1, null, {}, {"Email":"b"}, {"email":"a"} ]"#, "a & b & a"),
        (r#"[{"query":"{a}"},{"email":""}]"#, "absent"),
        ("[]", "absent"),
        (&batch(100), &vec!["a"; 100].join(" & ")),
        (&batch(101), "400"),
    ];
    assert_reads(JSON, "email", &cases);
    assert_reads(FORM, "email", &cases);
    let json = [("content-type", JSON)];
    assert_eq!(outcome(&json, "email=a", b"[{}]", "email"), "a");
    assert_eq!(outcome(&json, "email=a", batch(2).as_bytes(), "email"), "a & a");
    assert_eq!(outcome(&json, "email=b", batch(2).as_bytes(), "email"), "400");
}

#[test]
fn forms_are_read_under_every_spelling_of_the_name() {
    let cases = [
        ("email=a%40x.org&password=p", "a@x.org"),
        ("%65mail=a+b", "a b"),
        ("+email=a", "a"),
        ("email%00junk=a", "a"),
        ("x=1&[email]=a", "a"),
        ("Email=a&email=a", "a"),
        ("x=1;email=a", "a"),
        ("\u{feff}email=a", "a"),
        ("email_again=a&emai=b&user[email]=c", "absent"),
        ("email=a&email=b", "400"),
        ("email=a&x=1;email=b", "400"),
        ("email=a;b", "400"),
        ("email=a&email", "400"),
        ("email[]=a", "400"),
        ("email%5B%24ne%5D=a", "400"),
        ("email=a%FF", "400"),
    ];
    assert_reads(FORM, "email", &cases);
    assert_reads(FORM, "user_name", &[("user.name=a", "a"), ("user[name=a&user_name=b", "400")]);
}

#[test]
fn nested_fields_are_read_in_each_format() {
    for name in ["user.email", "user[email]"] {
        let cases = [
            (r#"{"user":{"email":"a"},"email":"b"}"#, "a"),
            (r#"{"user.email":"a"}"#, "a"),
            (r#"{"email":"a"}"#, "a"),
            (r#"{"user":null}"#, "absent"),
            (r#"{"user":{"email":"a"},"user":{"email":"b"}}"#, "400"),
            (r#"{"user":[{"email":"a"}]}"#, "400"),
            (r#"{"user":"{\"email\":\"a\"}"}"#, "400"),
        ];
        assert_reads(JSON, name, &cases);
        assert_reads(
            FORM,
            name,
            &[("user%5Bemail%5D=a&user[id]=1", "a"), ("user[email][]=a", "400")],
        );
    }
}

#[test]
fn json_under_another_label_is_read_both_ways() {
    let cases = [
        (r#"{"email":"a"}"#, "a"),
        ("email=a", "a"),
        (r#"{"email":"a","pad":"&email=b&"}"#, "400"),
        (r#"{"email":"a"}&email=b"#, "400"),
    ];
    assert_reads(FORM, "email", &cases);
    assert_reads("text/plain;charset=UTF-8", "email", &cases);
    assert_eq!(outcome(&[], "", br#"{"email":"a"}"#, "email"), "a");
    assert_reads(MULTIPART, "email", &[(r#"{"email":"a"}"#, "400")]);
}

#[test]
fn the_query_is_one_more_reading() {
    let json = [("content-type", JSON)];
    assert_eq!(outcome(&json, "email=a", b"{}", "email"), "a");
    assert_eq!(outcome(&json, "email=a", br#"{"email":"a"}"#, "email"), "a");
    assert_eq!(outcome(&json, "email=b", br#"{"email":"a"}"#, "email"), "400");
}

#[test]
fn content_types_are_read_or_refused() {
    for (label, expected) in [
        ("Application/JSON ; Charset=\"UTF-8\";", "a"),
        ("application/vnd.api+json; version=2", "a"),
        ("application/json; charset=iso-8859-1", "a"),
        ("application/json; charset=utf-7", "415"),
        ("application/json; charset=utf-8; charset=utf-7", "415"),
        ("application/json; charset*=utf-8''utf-7", "415"),
        ("application/xml", "415"),
        ("multipart/mixed; boundary=XX", "415"),
        ("json", "415"),
        ("application/json, text/plain", "400"),
    ] {
        assert_reads(label, "email", &[(r#"{"email":"a"}"#, expected)]);
    }
    assert_reads(&format!("{FORM}; charset=iso-8859-1"), "email", &[("email=%C3%A9", "415")]);
    let two = [("content-type", JSON), ("content-type", FORM)];
    assert_eq!(outcome(&two, "", br#"{"email":"a"}"#, "email"), "400");
}

#[test]
fn other_encodings_are_refused() {
    let body = r#"{"email":"a"}"#;
    let utf16: Vec<u8> = body.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(outcome(&[("content-type", JSON)], "", &utf16, "email"), "415");
    assert_eq!(outcome(&[], "", b"email=\xe9", "email"), "415");
    for (header, expected) in [
        (("content-encoding", "gzip"), "415"),
        (("content-encoding", "identity, br"), "415"),
        (("transfer-encoding", "gzip, chunked"), "415"),
        (("content-encoding", "Identity"), "a"),
        (("content-encoding", "UTF-8"), "a"),
        (("content-encoding", "utf-8, gzip"), "415"),
        (("transfer-encoding", "chunked"), "a"),
    ] {
        assert_eq!(outcome(&[header], "", body.as_bytes(), "email"), expected, "{header:?}");
    }
}

const EMAIL: &str = "Content-Disposition: form-data; name=\"email\"";

#[test]
fn multipart_is_read_as_clients_write_it() {
    let file = "Content-Disposition: form-data; name=\"photo\"; filename=\"my name; 1.png\"\r\n\
                Content-Type: image/png";
    let dotnet =
        "Content-Type: text/plain; charset=utf-8\r\nContent-Disposition: form-data; name=email";
    let cases = [
        (&*multipart(&[(file, "\0\r\n\r\n--"), (EMAIL, "a")]), "a"),
        (&*multipart(&[(dotnet, "a")]), "a"),
        (&*multipart(&[(EMAIL, "")]), "absent"),
        (&*multipart(&[]), "absent"),
    ];
    assert_reads(MULTIPART, "email", &cases);
    assert_reads("multipart/form-data; charset=utf-8; boundary=\"XX\"", "email", &cases);
}

#[test]
fn multipart_that_applications_read_differently_is_refused() {
    let heads = [
        "Content-Disposition: form-data; name=\"x\"; name=\"email\"",
        "Content-Disposition: form-data; name=\"x\"; filename=\"; name=email\"",
        "Content-Disposition: form-data; name*=utf-8''email",
        "Content-Disposition: form-data; name=\"e\\mail\"",
        "Content-Disposition: form-data; name='email'",
        "Content-Disposition: form-data; name=\"email[]\"",
        "Content-Disposition: form-data;\r\n name=\"email\"",
        "Content-ID: email",
        &format!("{EMAIL}; filename=\"\""),
        &format!("{EMAIL}\r\nContent-Transfer-Encoding: quoted-printable"),
        &format!("{EMAIL}\r\nContent-Type: text/plain; charset=utf-7"),
        &format!("{EMAIL}\r\nContent-Type: application/json"),
        &format!("Content-Disposition: form-data; name=\"x\"\r\n{EMAIL}"),
    ];
    for head in heads {
        assert_reads(MULTIPART, "email", &[(&multipart(&[(head, "a")]), "400")]);
    }
    let plain = multipart(&[(EMAIL, "a")]);
    for body in [
        multipart(&[(EMAIL, "a"), (EMAIL, "b")]),
        multipart(&[(EMAIL, "a\n--XX\njunk")]),
        plain.replace("\r\n", "\n"),
        plain.replace("--XX--\r\n", ""),
        format!("preamble\r\n{plain}"),
        format!("{plain}{plain}"),
    ] {
        assert_reads(MULTIPART, "email", &[(&body, "400")]);
    }
    for parameters in ["", "; boundary=XX; boundary=YY", "; xboundary=YY; boundary=XX"] {
        assert_reads(&format!("multipart/form-data{parameters}"), "email", &[(&plain, "400")]);
    }
}

#[test]
fn deep_nesting_neither_overflows_nor_hides_the_field() {
    let padded = format!(r#"{{"pad":{}{},"email":"a"}}"#, "[".repeat(30_000), "]".repeat(30_000));
    let inherited = r#"{"__proto__":"#.repeat(4_000);
    assert_reads(JSON, "email", &[(&padded, "a"), (&inherited, "400")]);
}

#[test]
fn a_refusal_names_the_field_and_quotes_no_value() {
    let error = field(&HeaderMap::new(), "", b"email=secret&email=other", "email").unwrap_err();
    assert_eq!(error.reason, "the field `email` has more than one value");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn an_honest_login_is_read_whatever_it_holds(email in "[^\0\u{fffd}]{1,20}", password in ".{0,20}") {
        let json = serde_json::json!({ "password": password, "email": email }).to_string();
        assert_reads(JSON, "email", &[(&json, &email)]);
        let mut form = form_urlencoded::Serializer::new(String::new());
        let form = form.append_pair("password", &password).append_pair("email", &email).finish();
        assert_reads(FORM, "email", &[(&form, &email)]);
        let parts = multipart(&[(&EMAIL.replace("email", "password"), &password), (EMAIL, &email)]);
        assert_reads(MULTIPART, "email", &[(&parts, &email)]);
    }
}
