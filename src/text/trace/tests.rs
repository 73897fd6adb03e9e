use super::*;

/// The message, then each frame as `path:line function`.
fn read(text: &str) -> Vec<String> {
    let Trace { frames, message } = parse(text);
    let frames = frames.into_iter().map(|it| format!("{}:{} {}", it.path, it.line, it.function.unwrap_or_default()));
    message.into_iter().chain(frames).collect()
}

#[test]
fn python_is_turned_round_however_it_was_copied() {
    let trace = "Traceback (most recent call last):\n  File \"C:\\my app\\main.py\", line 3, in <module>\n    pay()\n  \
        File \"/srv/shop/cart.py\", line 9, in pay\n    raise Empty(x)\nshop.Empty: nothing to pay for\n";
    let expected = ["shop.Empty: nothing to pay for", "/srv/shop/cart.py:9 pay", "C:/my app/main.py:3 "];
    for copy in [trace.to_owned(), trace.replace('\n', "\r\n")] {
        assert_eq!(read(&copy), expected);
    }
}

#[test]
fn node_frames_may_have_no_function() {
    let trace = "TypeError: x is not a function\n    at Layer.handle [as run] (/app/lib/layer.js:95:5)\n    \
        at async file:///app/index.mjs:4:1\n    at Object.<anonymous> (/app/a.ts:1:2)";
    let frames = ["/app/lib/layer.js:95 handle", "file:///app/index.mjs:4 ", "/app/a.ts:1 "];
    assert_eq!(read(trace), [&["TypeError: x is not a function"][..], &frames].concat());
}

#[test]
fn java_puts_the_first_cause_first() {
    let trace = "Exception in thread \"main\" a.WrapException: outer\n\tat app//com.shop.Main.run(Main.java:5)\n\
        Caused by: java.io.IOException: disk is full\n\tat com.shop.Cart$Line.lambda$save$0(Cart.java:41)\n";
    assert_eq!(
        read(trace),
        ["java.io.IOException: disk is full", "com/shop/Cart.java:41 save", "com/shop/Main.java:5 run"]
    );
}

#[test]
fn go_and_rust_name_the_function_on_the_line_before() {
    let go = "panic: no route\n\ngoroutine 1 [running]:\nshop/web.(*Mux).Add.func1(0x1, {0x2, 0x3})\n\t/b/web/mux.go:7 +0x1d\n\
        main.main()\n\t/b/main.go:3\n";
    assert_eq!(read(go), ["no route", "/b/web/mux.go:7 Add", "/b/main.go:3 main"]);
    let rust = "thread 'main' panicked at src/cart.rs:8:5:\nempty cart\nstack backtrace:\n   \
        2: shop::cart::pay::{{closure}}\n             at ./src/cart.rs:8:5\n";
    assert_eq!(read(rust), ["empty cart", "src/cart.rs:8 ", "./src/cart.rs:8 pay"]);
}

#[test]
fn a_question_is_no_trace() {
    assert_eq!(parse("why does localhost:8080 raise ValueError"), Trace::default());
    assert_eq!(read("I get KeyError: 'no such user'"), ["KeyError: 'no such user'"]);
}

#[test]
fn pytest_and_ipython_are_turned_round_too() {
    for trace in [
        "tests/test_cart.py:3: in test_pay\n    pay()\nshop/cart.py:9: in pay\n    raise Empty\n",
        "File tests/test_cart.py:3, in test_pay()\n----> 3 pay()\n\nFile shop/cart.py:9, in Cart.pay(self)\n",
        "tests/test_cart.py in test_pay()\n      2 x = 1\n----> 3 pay()\n\nshop/cart.py in pay(self)\n      8\n----> 9 raise",
    ] {
        assert_eq!(read(trace), ["shop/cart.py:9 pay", "tests/test_cart.py:3 test_pay"], "{trace}");
    }
}

#[test]
fn other_runtimes_name_their_innermost_frame_first() {
    for (trace, innermost) in [
        (
            "   at Shop.Ledger.<PostAsync>d__3.MoveNext() in C:\\my shop\\Ledger.cs:line 95\n   at Shop.Till.Run(Int32 n) in C:\\Till.cs:line 4",
            "C:/my shop/Ledger.cs:95 PostAsync",
        ),
        (
            "Uncaught Closed in /srv/Ledger.php:95\nStack trace:\n#0 /srv/Till.php(4): Ledger->post()",
            "/srv/Ledger.php:95 ",
        ),
        ("lib/ledger.rb:95:in 'block in Ledger#post!'\n\tfrom lib/till.rb:4:in 'run'", "lib/ledger.rb:95 post"),
        (
            "Traceback (most recent call last):\n\t1: from till.rb:4:in `run'\nledger.rb:95:in `post'",
            "ledger.rb:95 post",
        ),
        (
            "    (shop 0.1.0) lib/ledger.ex:95: Shop.Ledger.post/2\n    lib/till.ex:4: Till.run/0",
            "lib/ledger.ex:95 post",
        ),
        ("#0  0x4005 in post (n=1) at src/ledger.c:95\n#1  0x4006 in main () at till.c:4", "src/ledger.c:95 post"),
        (
            "#0      Ledger.post (package:shop/ledger.dart:95:3)\n#1      main (file:///till.dart:4:1)",
            "shop/ledger.dart:95 post",
        ),
        ("  File \"ledger.py\", line 95 in post\n  File \"till.py\", line 4 in run", "ledger.py:95 "),
    ] {
        let frames = read(trace);
        assert_eq!((frames.len(), frames[0].as_str()), (2, innermost), "{trace}");
    }
}

#[test]
fn a_file_and_line_are_read_however_a_tool_writes_them() {
    for text in [
        "src/ledger.ts:103",
        "src\\ledger.ts(103,3): error TS2322: Type 'string' is not assignable",
        "[ERROR] src/ledger.ts:[103,3] cannot find symbol",
        "  --> src/ledger.ts:103:3",
        "e: src/ledger.ts: (103, 3): Unresolved reference",
        "src/ledger.ts\n  103:3  error  'due' is never used  no-unused-vars",
        "unexpected token in src/ledger.ts on line 103",
        "src/ledger.ts: line 103: not found",
        "see `src/ledger.ts#L103`",
        "ERROR in src/ledger.ts 103:3",
        "src/ledger.ts: 103: not found",
        "::error file=src/ledger.ts,line=103,col=3::Unexpected any",
        "src/ledger.ts?t=1712345:103:3",
        "src/ledger.ts[103, 3]: Missing semicolon",
        "`src/ledger.ts` line 103",
        "src/ledger.ts lines 103-110",
        "what does line 103 of src/ledger.ts do",
    ] {
        assert_eq!(parse(text).frames, [Frame { path: "src/ledger.ts".into(), line: 103, function: None }], "{text}");
    }
    let others = "example.com:8080, http://a.example.com:80, cart.add(3), library/python:3 or x/app-1.2:3 at 10:30";
    assert_eq!(parse(others).frames, []);
    assert_eq!(parse("app.py 404: how is that handled").frames, []);
}

#[test]
fn a_path_may_have_brackets_and_needs_no_known_ending() {
    for (text, path) in [
        ("app/(shop)/[[...slug]]/page.tsx:103:3", "app/(shop)/[[...slug]]/page.tsx"),
        ("pages/[id].tsx(103,3): error", "pages/[id].tsx"),
        ("make: *** [Makefile:103: all] Error 1", "Makefile"),
        ("./bin/deploy: line 103: not found", "./bin/deploy"),
        ("app/views/show.html.erb:103", "app/views/show.html.erb"),
    ] {
        assert_eq!(parse(text).frames, [Frame { path: path.into(), line: 103, function: None }], "{text}");
    }
}
