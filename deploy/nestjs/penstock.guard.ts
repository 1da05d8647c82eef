import { Catch, Injectable } from "@nestjs/common";
import type { ArgumentsHost, CanActivate, ExceptionFilter, ExecutionContext } from "@nestjs/common";
import type { Request, Response } from "express";

const PENSTOCK_URL = process.env.PENSTOCK_URL ?? "http://127.0.0.1:8081";

interface Decision {
  allowed: boolean;
  status: number;
  headers: Record<string, string>;
  body: string;
}

class Refusal extends Error {
  constructor(readonly decision: Decision) {
    super("refused by Penstock");
  }
}

/** Asks Penstock about each request. If Penstock can't be asked, the request gets 500. */
@Injectable()
export class PenstockGuard implements CanActivate {
  async canActivate(context: ExecutionContext): Promise<boolean> {
    if (context.getType() !== "http") return true;
    const http = context.switchToHttp();
    const { method, originalUrl: path, ip, headersDistinct: headers } = http.getRequest<Request>();
    const reply = await fetch(new URL("/v1/check", PENSTOCK_URL), {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ method, path, ip, headers }),
      signal: AbortSignal.timeout(5000),
    });
    if (!reply.ok) throw new Error(`Penstock answered ${reply.status}: ${await reply.text()}`);
    const decision = (await reply.json()) as Decision;
    for (const [name, value] of Object.entries(decision.headers)) {
      http.getResponse<Response>().appendHeader(name, value);
    }
    if (!decision.allowed) throw new Refusal(decision);
    return true;
  }
}

/** Sends a refusal as the policy words it. Nest would wrap an HttpException in JSON of its own. */
@Catch(Refusal)
export class PenstockFilter implements ExceptionFilter<Refusal> {
  catch({ decision }: Refusal, host: ArgumentsHost): void {
    host.switchToHttp().getResponse<Response>().status(decision.status).end(decision.body);
  }
}
