type Api = import("../../target/clients/api").components["schemas"];
