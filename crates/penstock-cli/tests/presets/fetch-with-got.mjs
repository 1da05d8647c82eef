// Fetches a URL twice with got, and prints each status and how many retries it took.
import got from "got";

const fetches = [];
for (let count = 0; count < 2; count++) {
  const response = await got(process.argv[2], { retry: { limit: 1 } });
  fetches.push({ status: response.statusCode, retries: response.retryCount });
}
console.log(JSON.stringify(fetches));
