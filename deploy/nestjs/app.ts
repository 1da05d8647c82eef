// npx tsc -p deploy/nestjs && node target/nestjs/app.js
import { Controller, Get, HttpCode, Module, Post } from "@nestjs/common";
import { APP_FILTER, APP_GUARD, NestFactory } from "@nestjs/core";

import { PenstockFilter, PenstockGuard } from "./penstock.guard.js";

@Controller()
class AppController {
  @Post("auth/login")
  @HttpCode(200)
  login(): { token: string } {
    return { token: "example" };
  }

  @Get("clips")
  clips(): string[] {
    return [];
  }
}

@Module({
  controllers: [AppController],
  providers: [
    { provide: APP_GUARD, useClass: PenstockGuard },
    { provide: APP_FILTER, useClass: PenstockFilter },
  ],
})
class AppModule {}

const app = await NestFactory.create(AppModule);
await app.listen(Number(process.env.PORT ?? 8000), "127.0.0.1");
