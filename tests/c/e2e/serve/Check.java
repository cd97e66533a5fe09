import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Callable;

public class Check {
    static void same(Object actual, Object expected) {
        assert Objects.deepEquals(actual, expected) : actual;
    }

    static void fails(Callable<?> call, String words) throws Exception {
        try {
            assert call.call() == words : "it did not fail";
        } catch (Ninf.Failure failure) {
            assert failure.getMessage().contains(words) : failure;
        }
    }

    public static void main(String[] args) throws Exception {
        Ninf server = new Ninf(System.getenv("URL"));
        double[][] a = {{2, 1, -1}, {4, -6, 0}, {-2, 7, 3}}, b = {{1}, {-8}, {21}};
        var system = Map.of("a", a, "b", b);
        for (var results : List.of(server.call("dgesv", system), server.await(server.submit("dgesv", system)))) {
            for (int k = 0; k < 3; k++) assert Math.abs(((double[][]) results.get("b"))[k][0] - (k + 1)) < 1e-12;
        }

        double[][] m = {{0.1, 2, 3}, {4, 5, 6}}, transposed = {{0.1, 4}, {2, 5}, {3, 6}};
        same(server.call("rows", Map.of("a", m)).get("b"), transposed);
        same(server.call("columns", Map.of("a", m)).get("b"), transposed);
        same(server.call("columns", Map.of("a", new int[][] {{1, 2}})).get("b"), new double[][] {{1}, {2}});
        same(server.call("rows", Map.of("a", List.of(m[0], m[1]))).get("b"), transposed);
        same(server.call("code", Map.of("c", 'N')).get("y"), 78L);
        same(server.call("iota", Map.of("n", 3)).get("v"), new long[] {-1, 0, 1});
        same(server.call("turn", Map.of("z", new double[][] {{1, 2}, {3, 4}})).get("z"), new double[][] {{-2, 1}, {-4, 3}});
        same(server.call("same", Map.of("x", Double.NaN)).get("y"), Double.NaN);
        String text = "$1 \"\u00e9\" ] \\\n";
        same(server.call("echo", Map.of("text", text)).get("text"), text);

        var rows = server.sweep("picky", List.of(Map.of("k", 1), Map.of("k", 2), Map.of("k", 3)));
        same(rows.get(2).results().get("y"), 30L);
        same(rows.get(1).failure().type, "Stopped");
        fails(() -> server.call("add", Map.of("a", 1.5, "b", 1)), "`a`");
        long id = server.submit("same", Map.of("x", 1));
        server.cancel(id);
        fails(() -> server.await(id), "deleted");
        System.out.println("right");
    }
}
