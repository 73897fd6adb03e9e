use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn credentials_are_masked_in_place() {
    let tail = "a1B2".repeat(9);
    for secret in [format!("ghp_{tail}"), format!("ghs_12_{tail}.x-y"), format!("sk-ant-api03-{tail}")] {
        assert_eq!(redact(&format!("é = \"{secret}\"\nnext")), "é = \"[REDACTED]\"\nnext");
    }
    assert_eq!(redact(&format!("postgres://app:{tail}@db/x")), "postgres://app:[REDACTED]@db/x");
}

#[test]
fn a_key_in_source_code_keeps_its_lines() {
    let row = "MIIEvQ+/".repeat(8);
    let source = format!("K = '''-----BEGIN PRIVATE KEY-----\n{row}\n{row}\nAbCdEfGh==\n-----END PRIVATE KEY-----'''");
    let masked = "K = '''-----BEGIN PRIVATE KEY-----\n[REDACTED]\n[REDACTED]\n[REDACTED]\n-----END PRIVATE KEY-----'''";
    assert_eq!(redact(&source), masked);
}

#[test]
fn a_credential_is_found_after_an_escape_and_under_awss_json_name() {
    let (token, key) = (format!("ghp_{}", "a1B2".repeat(9)), "a1B/".repeat(10));
    for before in [r"one\n", r"\t", "?token%3D", "%253d", r"\u003d"] {
        assert_eq!(redact(&format!("{before}{token}")), format!("{before}[REDACTED]"));
    }
    for before in [r#""SecretAccessKey": ""#, r#"\"SecretAccessKey\":\""#, "AWS_SECRET_ACCESS_KEY="] {
        assert_eq!(redact(&format!("{before}{key}")), format!("{before}[REDACTED]"));
    }
}

#[test]
fn hunks_from_the_middle_of_a_key_are_masked_and_hashes_are_not() {
    let row = "MIIEvQ+/".repeat(8);
    let hunks = format!("@@ -5,2 +5,2 @@ {row}\n {row}\n-  \"{row}\\n\" +\n+AbCdEfGh==");
    assert_eq!(redact_hunks(&hunks), "@@ -5,2 +5,2 @@ [REDACTED]\n [REDACTED]\n-  \"[REDACTED]\\n\" +\n+[REDACTED]");
    assert!(!redact_hunks("@@ -9,2 +9,2 @@\n AbCdEfGh==\n -----END EC PRIVATE KEY-----").contains("AbCd"));
    let hashes = format!("@@ -1 +1 @@\n-{}\n+sha512-{row}{}==", "0a".repeat(32), &row[..22]);
    assert_eq!(redact_hunks(&hashes), hashes);
}

#[test]
fn ordinary_code_is_untouched() {
    let source = "if s.starts_with(\"-----BEGIN PRIVATE KEY-----\") { something=1 } // sk-learn https://user:pass@host";
    assert!(matches!(redact(source), Cow::Borrowed(_)));
}

#[test]
fn shapes_are_masked_with_no_name_beside_them() {
    let (hex, mixed) = ("0a1b2c3d".repeat(8), "a1B2".repeat(12));
    let prefixed =
        ["glrt-", "sk_test_", "shpat_", "hvs.", "dp.pt.", "pscale_pw_", "abc8Q~"].map(|it| format!("{it}{mixed}"));
    let others = [format!("dapi{}", &hex[..32]), format!("dop_v1_{hex}"), format!("{}-us12", &hex[..32])];
    for secret in prefixed.iter().chain(&others) {
        assert_eq!(redact(&format!("see \x1b[31m{secret}, _{secret} too")), "see \x1b[31m[REDACTED], _[REDACTED] too");
    }
}

/// `§` stands for the credential.
const PLACES: &str = r#"postgres://app:§@db.example.test/shop
redis://:§@cache:6379
{"url": "https:\/\/ann:§@example.test"}
jdbc:oracle:thin:scott/§@db:1521
sql.Open("mysql", "app:§@tcp(db:3306)/shop")
Server=db;User Id=app;Password=§;Encrypt=true
jdbc:mysql://db/shop?user=app&password=§&ssl=true
host=db user=app password=§ dbname=shop
password = "§"
DB_PASSWORD=§
export PGPASSWORD='§'
  POSTGRES_PASSWORD: §
  password: § # the database's
spring.datasource.password=§
{"clientSecret": "§", "id": 1}
"{\"password\":\"§\"}"
'passwd' => '§',
const PASSWORD: &str = "§";
password: str = "§"
char password[] = "§";
pwd := `§`
config["SECRET_KEY"] = b"§"
#define WIFI_PASSWORD "§"
define('DB_PASSWORD', '§');
os.getenv("DB_PASSWORD", "§")
process.env.DB_PASSWORD || '§'
${DB_PASSWORD:-§}
source.setPassword("§");
if password == "§":
requests.get(url, auth=("ann", "§"))
<password>§</password>
<add key="ClearTextPassword" value="§" />
api_key = "§"
X-Api-Key: §
Authorization: Bearer §
headers = {"Authorization": "Token §"}
Why is the password `§` refused?
My password is §.
The password for the admin account is “§”, I think
log in with password § and retry
**Password:** §
| password | § |
db_password,§
"smtp_password","§"
mysql -u root -p§ shop
sshpass -p '§' ssh host
docker login -u ann -p § registry.test
redis-cli -a § ping
curl -u ann:§ https://example.test
deploy --password § --force
deploy --token=§
CREATE USER app WITH PASSWORD '§';
CREATE USER app IDENTIFIED BY '§';"#;

const ORDINARY: &str = r#"postgres://{user}:{password}@{host}/db postgres://$USER:$PASSWORD@db mysql://%s:%s@%s
https://user:${TOKEN}@host https://user:<token>@host amqp://user:password@host https://ann:***@host
http://localhost:3000/@scope/name http://localhost:8080?to=ann@example.test git@github.com:acme/shop.git
password = request.form["password"]
password = getpass()
password = password1
password: Option<String>,
password: Base64String
secret: Ed25519Secret,
token = sha256_digest
login(user=user, password=pw_hash2)
PASSWORD=$DB_PASSWORD
PASSWORD = os.environ.get("PASSWORD", "")
password: ${{ secrets.PASSWORD }}
password: "{{ vault_password }}"
password = "<your password>"
"password": "Password must be at least 8 characters",
"password": "Contraseña",
'password' => 'required|min:8',
PASSWORD = "db.password"
type = hidden ? "password" : "textual"
url = "password=" + password + "&user1=" + user
fields = ["password", "username"]
password_file = "/run/secrets/db1"
secret_name = "prod1-database"
"jsonwebtoken": "^9.0.2", "next-auth": "5.0.0-beta25"
token = "identifier"
key = "address1"
public_key = "a1B2c3D4e5F6g7H8i9J0"
max_tokens = 100000
<key>DashDocSetFallbackURL</key>
{radio:!0,password:!0,image:!0}
It checks that the password is *present*, so pass dest=value9 to it.
names = ["password", "address1"]
password,address1,address2
token,user_id2
login(password,retries3)
Authorization: Bearer <token>
Authorization: Bearer $TOKEN
Basic authentication is a bearer scheme. The password is required, and the password `argon2` hashes it.
mysql -u root -p shop
mkdir -p build2024 && docker run -p 8080:80 -u 1000:1000 image
npm_config_registry_of_the_company_and_its_friends sk-learn-is-a-library-for-machine-learning"#;

#[test]
fn everyday_credentials_are_masked_and_nothing_around_them() {
    for place in PLACES.lines() {
        for secret in ["Kettle9Rd", "Plum7$Kettle9*Road", "9f8e7d6c5b4a39281706f5e4d3c2b1a0"] {
            assert_eq!(redact(&place.replace('§', secret)), place.replace('§', MASK), "{secret}");
        }
    }
    for (place, secret) in [
        ("password = '§'", "correct horse battery staple"),
        ("PGPASSWORD=§ psql", "sunshine"),
        ("<password>§</password>", "Kettle9<Rd"),
        ("<password><![CDATA[§]]></password>", "Kettle9&Rd"),
        ("amqp://app:§@queue/", "Ke/t#tle9"),
        ("amqp://app:§@queue/", "SuperSecretPassword"),
        ("amqp://app:§@queue/", "p@ss"),
        ("amqp://app:§@queue/", "K9@home#1"),
        ("Authorization: Basic §", "YW5uOnN1bnNoaW5l"),
        ("- name: DB_PASSWORD\n  value: §", "Kettle9Rd"),
        ("curl https://example.test \\\n  --user 'ann:§'", "Kettle9Rd"),
        ("https://§@example.test/1", "9f8e7d6c5b4a39281706f5e4d3c2b1a0"),
        ("MAILER_KEY = '§'", "9f8e7d6c5b4a39281706f5e4d3c2b1a0"),
    ] {
        assert_eq!(redact(&place.replace('§', secret)), place.replace('§', MASK), "{secret}");
    }
}

#[test]
fn templates_names_types_and_messages_stay_whole() {
    let changed: Vec<_> = ORDINARY.lines().map(redact).filter(|line| matches!(line, Cow::Owned(_))).collect();
    assert_eq!(changed, [""; 0]);
}

#[test]
fn code_after_a_mention_of_a_keys_marker_stays_whole() {
    let source = format!("MARKER = '-----BEGIN PRIVATE KEY-----'\n{}{}", "x = 1\n".repeat(60), "Long".repeat(12));
    assert_eq!(redact(&source), source);
}

#[test]
fn one_long_word_can_hold_many_credentials() {
    for place in ["password=§</", "eyJabcdefghijk-§-", "sc_§-"] {
        let secret = if place.contains("password") { "Kettle9Rd".into() } else { format!("AKIA{}", "Q7".repeat(8)) };
        let [text, masked] = [&secret, MASK].map(|it| place.replace('§', it).repeat(10_000));
        assert!(redact(&text) == masked, "{place}");
    }
    assert!(matches!(redact(&"<password>a1b2c3".repeat(10_000)), Cow::Borrowed(_)));
}

fn any_text() -> impl Strategy<Value = String> {
    let pieces: Vec<_> = PLACES.split_inclusive(['§', ' ', '\n']).map(|it| it.replace('§', "Kettle9Rd")).collect();
    let piece = prop_oneof![3 => prop::sample::select(pieces), 1 => r#"["'`\\é“\n:=,]|Kettle9Rd|password"#];
    prop::collection::vec(piece, 0..12).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Default::default() })]

    #[test]
    fn lines_stay_and_json_stays_json(first in any_text(), second in any_text()) {
        prop_assert_eq!(redact(&first).matches('\n').count(), first.matches('\n').count());
        let json = serde_json::json!([first, {second: first}]).to_string();
        prop_assert!(serde_json::from_str::<serde_json::Value>(&redact(&json)).is_ok(), "{json}");
    }
}
